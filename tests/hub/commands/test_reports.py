"""`!help`, `!status` and `!usage`."""

import re
from pathlib import Path

import pytest

from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, RANDOM
from tests.hub.harness.clock import DAY
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import AgentSession, ContextFill, Person

CHAT_PAGE = Path(__file__).parents[3] / "docs" / "commands.md"
DOCUMENTED = re.findall(r"^\| `!(\w+)", CHAT_PAGE.read_text(), re.MULTILINE)


async def status(chat, **details):
    lines = (await chat.ask("!status", **details)).splitlines()
    return dict(re.fullmatch(r"- \*\*(.+):\*\* (.+)", line).groups() for line in lines)


async def spend(chat, runner, charges, **details):
    await chat.say("slow", **details)
    await runner.last.finish(charges=charges)


async def test_help_names_every_command_in_one_short_message(hub, chat, runner):
    await hub.start()
    text = await chat.ask("  !HELP ")
    assert text.startswith("Mention me, or write to me directly, and the agent answers.")
    assert set(re.findall(r"`!(\w+)", text)) == set(DOCUMENTED)
    assert "Also:" not in text  # each is in a group
    assert len(text) < 1200 and len(text.splitlines()) < 36
    assert runner.runs == []


async def test_help_explains_one_command(hub, chat):
    await hub.start()
    for name in DOCUMENTED:
        assert (await chat.ask(f"!help {name}")).startswith(f"`!{name}")
    assert (await chat.ask("!help `!Steer`")).split("\n\n") == [
        "`!steer TEXT`",
        "Interrupt the running turn and go on with this correction.",
        "For example: `!steer leave the tests alone`",
    ]
    assert await chat.ask("!help udno") == "There is no command `!udno`. Did you mean `!help undo`?"


async def test_the_status_of_a_new_conversation(hub, chat):
    await hub.start()
    assert await chat.ask("!status") == (
        "- **Agent:** claude\n"
        "- **Model:** `default`\n"
        "- **Access:** ask\n"
        "- **Session:** none yet\n"
        "- **Directory:** the default workspace\n"
        "- **Queue:** nothing running\n"
        "- **Spend in 30 days:** nothing"
    )


async def test_the_status_shows_the_operators_model_and_workspace(hub, chat):
    await hub.start(backend_model="big-1", workspace_dir=hub.workspace)
    shown = await status(chat)
    assert (shown["Model"], shown["Directory"]) == ("`big-1`", "`workspace`")


async def test_the_status_of_a_conversation_at_work(hub, chat, clock, runner):
    await hub.start(allowed_backends="claude,codex", temporal_address="unused:7233")
    for text in ("one", "!backend codex", "!model big-1", "!access none", "!scope a/** b", "slow"):
        await chat.say(text)
    await runner.last.finish(host="one", directory="/work", branch="task-1", charges=cost(0.5))
    await chat.say("slow", by=BOB)
    await chat.say("waiting")
    await chat.say("!undo")
    await clock.leap(90)
    assert await status(chat) == {
        "Agent": "codex",
        "Model": "`big-1`",
        "Access": "none",
        "Session": "in use",
        "Directory": "the default workspace",
        "Scope": "`a/**`, `b`",
        "Worker": "`one`",
        "Queue": "bob's turn has run for 1 min 30 s, 2 waiting",
        "Spend in 30 days": "110 tokens, $0.50",
    }


async def test_the_status_names_who_has_the_session_in_a_terminal(hub, chat):
    chat.people[CAROL] = Person(CAROL, "*carol*")
    await hub.start()
    await chat.say("!handoff", by=CAROL)
    await chat.say("waiting")
    shown = await status(chat)
    assert shown["In the terminal of"] == r"\*carol\*"
    assert shown["Queue"] == "nothing running, 1 waiting"


@pytest.mark.parametrize(
    ("fill", "shown"),
    [
        (ContextFill(1234), "1,234 tokens"),
        (ContextFill(690, 1000), "69% full, 690 of 1,000 tokens"),
        (ContextFill(700, 1000), "70% full, 700 of 1,000 tokens. `!compact` makes room."),
    ],
)
async def test_the_status_shows_how_full_the_context_is(hub, chat, runner, fill, shown):
    runner.outcome = {"session": AgentSession("claude", "s", context=fill)}
    await hub.start()
    await chat.say("one")
    assert (await status(chat))["Context"] == shown


async def test_the_status_counts_this_conversations_last_thirty_days(hub, chat, clock, runner):
    await hub.start()
    await spend(chat, runner, cost(4))
    await clock.leap(DAY)
    await spend(chat, runner, cost(1) + cost(None))
    await spend(chat, runner, cost(2), place=RANDOM)
    await clock.leap(29 * DAY)
    assert (await status(chat))["Spend in 30 days"] == "220 tokens, at least $1.00"


@pytest.mark.parametrize(
    ("by", "title", "rows"),
    [
        ("", "Person", ["bob | 1 | 110 | $2.00", "alice | 2 | 220 | at least $1.00"]),
        (
            "Channel",
            "Channel",
            [r"\#random | 1 | 110 | $2.00", r"\#general | 2 | 220 | at least $1.00"],
        ),
        ("backend", "Backend", ["claude | 2 | 220 | $3.00", "codex | 1 | 110 | unknown"]),
        ("day", "Day", ["2030-01-16 | 1 | 110 | $1.00", "2030-01-22 | 2 | 220 | at least $2.00"]),
    ],
)
async def test_usage_adds_up_seven_days(hub, chat, clock, runner, by, title, rows):
    await hub.start(admins=ALICE)
    await spend(chat, runner, cost(100))
    await clock.leap(DAY)
    await spend(chat, runner, cost(1))
    await clock.leap(6 * DAY)
    await spend(chat, runner, cost(2), by=BOB, place=RANDOM)
    await spend(chat, runner, cost(None, "codex"))
    assert (await chat.ask(f"!usage {by}")).splitlines() == [
        "The last 7 days:",
        "",
        f"| {title} | Turns | Tokens | Cost |",
        "|---|--:|--:|--:|",
        *(f"| {row} |" for row in rows),
        "",
        "Some costs are unknown: the model has no known price, or its turn was cut short.",
    ]


async def test_usage_shows_the_budgets_that_apply_to_the_asker(hub, chat):
    await hub.start(budget_daily_usd=10, budget_user_daily_usd=2, channels={RANDOM: {"budget": 5}})
    assert (await chat.ask("!usage", place=RANDOM)).split("\n\n") == [
        "Nothing was spent this week.",
        "The daily budget of this install is at $0.00 of $10.00, and resets at 00:00 UTC.",
        "This channel's daily budget is at $0.00 of $5.00, and resets at 00:00 UTC.",
        "Your daily budget is at $0.00 of $2.00, and resets at 00:00 UTC.",
    ]


async def test_only_an_admin_sees_which_channels_spend(hub, chat, runner):
    await hub.start(admins=BOB)
    await spend(chat, runner, cost(2), by=BOB, place=RANDOM)
    assert (await chat.ask("!usage channel")).startswith("Only an admin can see")


async def test_usage_names_a_private_channel_only_where_its_members_alone_read(hub, chat, runner):
    chat.private_channels[RANDOM] = {ALICE}
    await hub.start(admins=ALICE)
    await spend(chat, runner, cost(2), place=RANDOM)
    assert "| another channel or DM | 1 |" in await chat.ask("!usage channel")
    assert "#random | 1 |" in await chat.ask("!usage channel", place=DM)


async def test_the_status_says_that_a_running_turn_waits_for_its_card(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.ask(command("make"))
    assert (await status(chat))["Queue"].startswith("alice's turn waits for an answer")


async def test_usage_names_its_groupings(hub, chat):
    await hub.start()
    assert (
        await chat.ask("!usage week") == "Choose one of: person, channel, backend, day, repository."
    )


async def test_a_cost_that_is_unknown_is_explained(hub, chat, runner):
    await hub.start()
    await spend(chat, runner, cost(1), place=RANDOM)
    assert "price" not in await chat.ask("!usage")
    await spend(chat, runner, cost(None))
    assert (await status(chat))["Spend in 30 days"] == "110 tokens, cost unknown"
    assert "has no known price" in await chat.ask("!usage")


async def test_the_status_names_a_branch_once_it_is_pushed(hub, chat, runner):
    runner.outcome = {"directory": "/work", "branch": "threadhand/c1"}
    await hub.start()
    await chat.say("one")
    assert "Branch" not in await status(chat)
    hub.sql("UPDATE conversations SET forge_branch = 'fix-cart'")
    assert (await status(chat))["Branch"] == "`fix-cart`"
