"""A channel's watch, and OPS_CHANNEL."""

from backends.types import ErrorKind
from tests.hub.harness.chat import ALICE, BOB, GENERAL, OTHER_BOT, RANDOM
from tests.snapshots.harness.agent import HANG, fails, run
from tests.snapshots.harness.scene import scene

WATCH = {"senders": [OTHER_BOT], "prompt": "Find the likely cause.", "run_as": ALICE}


async def alert(team, text, *steps):
    if steps:
        team.claude.will(*steps)
    await team.happens(f"a monitor posts: {text}", team.chat.say(text, by=OTHER_BOT, mention=False))


def hold_reports(team):
    """Or chance would decide whether a report comes before the post in the other channel."""
    team.chat.faults.hang("send", place=RANDOM)


@scene
async def test_a_watch(team):
    await team.start(channels={GENERAL: {"watch": WATCH}}, ops_channel=RANDOM.channel)
    await alert(team, "db1 is full", "The nightly export fills it.")
    await alert(team, "db1 is full")
    hold_reports(team)
    for number in (2, 3, 4):
        await alert(team, f"db{number} is full", fails(ErrorKind.FAILED, "It exited with code 1."))
    await team.happens("the operators hear of it", team.chat.faults.mend())
    await team.press("Resume", by=BOB)


@scene
async def test_the_operators_channel(team):
    await team.start(ops_channel=RANDOM.channel, budget_daily_usd=0.25)
    hold_reports(team)
    with team.unprinted():
        await team.say("hello", fails(ErrorKind.AUTH, "Bad key"))
        await team.wait()
        await team.say("hello", fails(ErrorKind.RATE_LIMIT, "Too many requests."))
        await team.say("look around", run("ls"), HANG)
        await team.happens("a kill", team.hub.crash_and_restart())
    await team.happens("a bad day, which ends in a kill", team.chat.faults.mend())
    await team.wait(6)
    team.chat.disconnect()
    await team.happens("the socket stays down", team.clock.advance(40))
