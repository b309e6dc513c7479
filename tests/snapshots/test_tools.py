"""The team's tools and our own: their cards, their steps, and a backend that takes none."""

from dataclasses import replace

from tests.hub.harness.chat import BOB
from tests.mcp_servers import scripted, write_config
from tests.snapshots.harness.agent import HANG, tool
from tests.snapshots.harness.scene import scene


@scene
async def test_steps_and_their_log(team):
    team.claude.capabilities = replace(team.claude.capabilities, supplied_tools=True)
    await team.start()
    link = "https://example.slack.com/archives/C0SHOP/p1700000000000100"
    await team.say(
        "file what we discussed, and check on it daily",
        tool("mcp__threadhand__read_chat", detail='{"since": "2h"}'),
        tool("mcp__threadhand__read_chat", detail=f'{{"thread": "{link}"}}'),
        tool("mcp__tracker__create_issue", detail='{"title": "Totals are off"}'),
        tool("mcp__tracker__create_issue", detail='{"title": "Tax is rounded twice"}'),
        tool("mcp__threadhand__schedule", detail='{"text": "Check on the two issues."}'),
        HANG,
    )
    await team.press("Allow for this conversation", by=BOB)
    await team.say("!log")


@scene
async def test_a_backend_that_takes_no_tools(team):
    await team.start(mcp_config_file=write_config(team.root, tracker=scripted(), sentry=scripted()))
    await team.say("look at the error")
    await team.say("and now?")
