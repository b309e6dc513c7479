"""Commands that an agent leaves running."""

from backends.cli.live.task_list import SETTINGS_CHANGED
from tests.hub.background.agent import LeavingAgent
from tests.hub.harness.chat import BOB
from tests.snapshots.harness.scene import scene


@scene
async def test_background_commands(team):
    team.hub.agent = agent = LeavingAgent()
    await team.start(admins="nobody")
    await team.say("start make test")
    await team.say("start npm run dev")
    await team.say("!status")
    agent.end("make test", "3 failed")
    await team.wait(2, "the tests end")
    await team.say("!stop", by=BOB)
    await team.say("!stop")

    with team.unprinted():
        await team.say("start make docs")
    agent.tasks.note_cut_short([agent.running("make docs")], SETTINGS_CHANGED)
    await team.wait(2, "the agent is started again")
    with team.unprinted():
        await team.say("start make release")
    await team.happens("the bot is restarted", team.hub.restart())
