"""What the bot says of its own work: status, overview, log, spend and budgets."""

from backends.types import Question, Spent, TextDelta, ToolKind, ToolStatus, Usage
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, RANDOM
from tests.hub.harness.clock import MINUTE
from tests.snapshots.harness.agent import HANG, changes, on_files, run
from tests.snapshots.harness.scene import scene


@scene
async def test_status_and_log(team):
    await team.start()
    await team.say("!status")
    await team.say("!log")
    with team.unprinted():
        await team.say(
            "fix the total",
            TextDelta("I will look at the cart first."),
            on_files("Read", ToolKind.READ, "src/cart.py"),
            run("make test", status=ToolStatus.FAILED),
            run("make deploy"),
            "It is fixed, but not deployed.",
        )
        await team.press("Allow", by=BOB)
    await team.say("!status")
    await team.say("!log")
    with team.unprinted():
        await team.say("!deny not on a Friday")
    await team.say("!log")
    await team.say("!status", is_private=True)
    await team.say("!status everything")


@scene
async def test_what_waits_on_whom(team):
    await team.start(git=True, approvers=BOB, allowed_users=f"{ALICE},{BOB}")
    await team.say("!status all")
    with team.unprinted():
        await team.say("!task round the total", changes("echo new > src/cart.py"))
        await team.say("deploy the shop", run("make deploy"))
        await team.say("then tell the team")
        await team.say("name the module", Question("Which name?"), by=BOB, place=RANDOM)
        await team.say("read my notes", HANG, place=DM)
        await team.wait(10 * MINUTE)
    await team.say("!status all")
    await team.say("!status all", place=DM)
    await team.open_app_home(BOB)
    await team.open_app_home(CAROL)


@scene
async def test_spend(team):
    await team.start(admins=BOB)
    await team.say("!usage")
    with team.unprinted():
        await team.say("hello")
        await team.say("hello", by=BOB, place=RANDOM)
    for text in ("!usage", "!usage channel", "!usage nonsense"):
        await team.say(text)
    await team.say("!usage channel", by=BOB)


@scene
async def test_budgets(team):
    await team.start(budget_user_daily_usd=0.3, budget_daily_usd=10, admins=BOB)
    await team.say("one")
    await team.say("two", Spent(Usage(prompt_tokens=9000, cost_usd=0.1)))
    await team.say("three")
    await team.press("Continue")
    await team.say("!status all")
    await team.say("!usage")
    await team.press("Lift for today")
    await team.press("Lift for today", by=BOB)
    await team.say("!lift install")
    for rest in ("", "install", "channel", f"<@{CAROL}>"):
        await team.say(f"!lift {rest}", by=BOB)


@scene
async def test_a_budget_that_runs_out_during_a_turn(team):
    await team.start(channels={GENERAL: {"budget": 1}})
    await team.say(
        "fix the total", Spent(Usage(prompt_tokens=90_000, cost_usd=1.2)), TextDelta("Next,"), HANG
    )
