"""Schedules and reminders from chat: their cards, and the list."""

from dataclasses import replace

from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL
from tests.hub.harness.clock import DAY, HOUR
from tests.hub.tools.proposing import REMINDER, TASK
from tests.snapshots.harness.scene import scene

ASKED = "Please confirm it on the card."


def proposes(arguments):
    async def step(request):
        (tool,) = [each for each in request.tools if each.listing.name == "schedule"]
        await tool.run(arguments)
        return ASKED

    return step


async def start(team, **settings):
    team.claude.capabilities = replace(team.claude.capabilities, supplied_tools=True)
    team.chat.people[ALICE] = replace(team.chat.people[ALICE], timezone="Europe/Berlin")
    await team.start(**settings)


@scene
async def test_a_reminder_is_proposed(team):
    await start(team)
    await team.say("remind me in 20 minutes to call Sam", proposes(REMINDER))
    await team.press("Confirm", by=BOB)
    await team.press("Confirm")
    await team.press("Confirm")
    await team.say("remind me too", proposes(REMINDER), by=BOB)
    await team.wait(HOUR, "an hour passes")
    await team.press("Confirm", by=BOB)


@scene
async def test_a_task_is_proposed(team):
    await start(team, agent_access="full")
    await team.say("!schedule weekdays at 8, check the dependencies", proposes(TASK))
    await team.press("Cancel")
    text = "Tell <!channel>, @everyone and <@U123>:\n<https://a.example|all>\u202e"
    unruly = TASK | {"text": text, "access": "full", "timezone": "America/New_York"}
    await team.say("!schedule the same at 8 in New York, with full access", proposes(unruly))
    await team.wait(2 * DAY, "two days pass")


@scene
async def test_an_agent_that_cannot_propose(team):
    await team.start()
    await team.say("!schedule daily, tidy up")
    await team.say("!access none")
    await team.say("!schedule daily, tidy up")


@scene
async def test_the_list_of_schedules(team):
    await start(team)
    await team.say("!schedules")
    nightly = {"cron": "@daily", "channel": GENERAL.channel, "prompt": "Look", "run_as": BOB}
    with team.unprinted():
        await team.hub.restart(schedules={"nightly": nightly})
        for arguments in (TASK, REMINDER | {"at": "friday 09:00"}):
            await team.say("later", proposes(arguments))
            await team.press("Confirm")
        await team.wait(DAY)
        for _ in range(3):  # two tasks are due, and start a moment apart
            await team.wait(1)
    await team.say("!schedules")
    await team.press("Pause 3")
    await team.press("Pause 1")
    await team.press("Delete 2")
    await team.say("!schedules", place=DM)
    await team.press("Resume 1")
