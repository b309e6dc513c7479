import pytest

from tests.chat.recording import connected
from tests.chat.slack.test_slack import platform_for
from tests.standins.slack import FakeSlack


@pytest.fixture
async def chat():
    async with FakeSlack() as chat:
        yield chat


@pytest.fixture
async def rig(chat):
    async with connected(chat, platform_for(chat)) as rig:
        yield rig
