import pytest

from backends.api import loop
from tests.backends.api.harness import Harness
from tests.standins.model import FakeModel


@pytest.fixture(params=["anthropic", "openai"])
def vendor(request):
    return request.param


@pytest.fixture
async def agent(vendor, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "BACKOFF_SECONDS", (0.001,) * 4)
    async with FakeModel() as model:
        harness = Harness(vendor, tmp_path, model)
        yield harness
        await harness.close()
        harness.check_requests()
