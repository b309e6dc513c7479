import pytest

from tests.hub.harness.chat import ALICE, GENERAL, OTHER_BOT


@pytest.fixture
def watch(hub):
    async def watch(settings=None, channel=None, **keys):
        """Start the hub with a watch on #general. `channel` has that section's other keys."""
        section = {"senders": [OTHER_BOT], "prompt": "Find the cause.", "run_as": ALICE, **keys}
        await hub.start({GENERAL: {"watch": section, **(channel or {})}}, **(settings or {}))

    return watch


@pytest.fixture
def alert(chat):
    async def alert(text, **details):
        return await chat.say(text, **{"by": OTHER_BOT, "mention": False, **details})

    return alert
