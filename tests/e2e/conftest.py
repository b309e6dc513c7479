import pytest

from tests.e2e.harness import Site
from tests.standins.discord import FakeDiscord
from tests.standins.model import FakeModel
from tests.standins.slack import FakeSlack


@pytest.fixture
async def model():
    async with FakeModel() as server:
        yield server


@pytest.fixture
async def chat(request):
    """Slack, unless the test is marked `on_both`."""
    name = getattr(request, "param", "slack")
    async with {"slack": FakeSlack, "discord": FakeDiscord}[name]() as server:
        yield server


@pytest.fixture
async def site(tmp_path, chat, model):
    installation = Site(tmp_path, chat, model)
    yield installation
    await installation.close()
    if installation.log.exists():
        assert "Traceback" not in (log := installation.log.read_text()), log
