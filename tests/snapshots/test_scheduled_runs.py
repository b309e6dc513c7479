"""What schedules post by themselves."""

from dataclasses import replace

from backends.types import ErrorKind
from gateway.store import schedules
from tests.hub.harness.chat import BOB, RANDOM
from tests.hub.harness.clock import HOUR
from tests.hub.test_timer import hourly, reminder, store
from tests.snapshots.harness.agent import fails
from tests.snapshots.harness.scene import scene


@scene
async def test_a_task_that_keeps_failing(team):
    await team.start(schedules={"nightly-build": hourly()}, ops_channel=RANDOM.channel)
    for _ in range(3):
        team.claude.will(fails(ErrorKind.FAILED, "The process exited with code 1."))
        await team.wait(HOUR, "an hour passes")
        await team.wait(1, "a second passes")


@scene
async def test_a_late_reminder_and_a_leaver(team):
    await team.start()
    await store(team.hub, schedules.add, reminder(team.clock, HOUR))
    await store(team.hub, schedules.add, reminder(team.clock, 3 * HOUR, owner=BOB))
    await team.wait(2 * HOUR, "the machine sleeps for two hours")
    team.chat.people[BOB] = replace(team.chat.people[BOB], outsider=True, has_left=True)
    await team.wait(2 * HOUR, "bob is deactivated, and then his reminder is due")
