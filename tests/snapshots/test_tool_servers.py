"""What a thread is told about the team's MCP servers."""

from dataclasses import replace

from tests.mcp_servers import write_config
from tests.snapshots.harness.scene import scene
from tests.standins.chat import until


@scene
async def test_a_server_that_is_down(team):
    team.claude.capabilities = replace(team.claude.capabilities, supplied_tools=True)
    failing = {"command": "sh", "args": ["-c", "echo 'TRACKER_URL is not set' >&2; exit 2"]}
    config = write_config(team.root, tracker=failing, wiki={"command": "wiki-mcp"})
    await team.start(mcp_config_file=config)
    asked = []
    team.claude.will(asked.append, "I cannot reach the tracker.")

    async def ask():  # the scene's clock does not wait for the servers' processes
        await team.chat.say("what is open?")
        await until(lambda: asked)

    await team.happens("alice asks what is open", ask())
    await team.say("and now?", "Still not.")
