import pytest

from tests.hub.harness.platform import MemoryPlatform


@pytest.fixture
def spoil(monkeypatch):
    """`spoil(method, error, when)` fails every send or edit of a post for which `when` holds."""

    def spoil(method, error, when):
        original = getattr(MemoryPlatform, method)

        async def spoiled(platform, place, *arguments):
            post = arguments[0] if method == "send" else arguments[1]
            if when(post):
                async with platform._call(method, place):
                    raise error
            return await original(platform, place, *arguments)

        monkeypatch.setattr(MemoryPlatform, method, spoiled)

    return spoil
