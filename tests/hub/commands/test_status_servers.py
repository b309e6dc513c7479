"""Which of the team's servers `!status` names."""

from tests.hub.harness.chat import GENERAL, RANDOM
from tests.mcp_servers import scripted, write_config


async def test_it_names_those_of_the_channel(hub, chat, runner, tmp_path):
    config = write_config(tmp_path, tracker=scripted(), wiki=scripted())
    await hub.start({GENERAL: {"mcp": ["wiki"]}}, mcp_config_file=config)
    assert "**Tool servers:** `wiki`\n" in await chat.ask("!status")
    assert "**Tool servers:** `tracker`, `wiki`\n" in await chat.ask("!status", place=RANDOM)
    await chat.say("!access none")
    assert "Tool servers" not in await chat.ask("!status")
