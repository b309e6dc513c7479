import pytest
from structlog.contextvars import merge_contextvars
from structlog.testing import capture_logs

from gateway.host.permissions import threads
from tests.hub.harness.agent import ScriptedAgent
from tests.hub.harness.chat import Chat
from tests.hub.harness.clock import ManualClock
from tests.hub.harness.hub import Hub, InlineExecutor
from tests.hub.harness.runner import ScriptedRunner


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def chat(clock):
    return Chat(clock)


@pytest.fixture
def runner(clock):
    return ScriptedRunner(clock)


@pytest.fixture
def logs():
    with capture_logs([merge_contextvars]) as entries:
        yield entries


@pytest.fixture
async def hub(tmp_path, clock, chat, runner, logs):
    """Not yet started. The test fails if an error has ended the hub unnoticed."""
    installation = Hub(tmp_path, clock, chat, runner)
    yield installation
    await installation.close()


@pytest.fixture
def agent(hub, monkeypatch):
    """A test that asks for this runs on the real `LocalRunner`."""
    monkeypatch.setattr(threads, "_POOL", InlineExecutor())
    hub.agent = ScriptedAgent()
    return hub.agent
