"""A turn from any source has the same order, rights, budgets and one answer as a message."""

import pytest

from backends.background import BackgroundTask
from gateway.model.chat import Post
from gateway.model.connections import HostGrant
from gateway.model.runner import Outcome
from gateway.model.schedule import NewSchedule
from gateway.model.timing import Timing
from gateway.store import (
    allowed_hosts,
    background,
    blockers,
    directors,
    discord_guilds,
    episodes,
    proposals,
    pull_requests,
    schedules,
    turns,
    watches,
)
from gateway.store.database import Database
from gateway.store.outbox import Delivery
from tests.hub.harness.chat import ALICE, BOB, GENERAL
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import (
    ErrorKind,
    Intent,
    Login,
    NewTurn,
    Origin,
    OriginKind,
    Place,
    ToolRecord,
)


@pytest.fixture
def submit(hub, clock):
    """Submits a turn that has no message."""

    async def submit(text, key="once", requester=BOB, place=GENERAL):
        new = NewTurn(
            origin=Origin(OriginKind.BUTTON, key),
            requester=requester,
            requested_at=clock.now(),
            place=place,
            conversation=place.key,
            intent=Intent(text=text),
        )
        return await hub.submit(lambda db: new)

    return submit


async def test_it_is_answered_once_and_replies_to_nothing(hub, chat, runner, submit):
    await hub.start()
    assert await submit("look")
    await hub.restart()
    assert await submit("look") is None
    (answer,) = chat.posts()
    assert (answer.text, answer.notify, answer.reply_to) == ("Done: look", BOB, "")
    assert [run.spec.author for run in runner.runs] == ["bob"]


async def test_it_waits_its_turn_and_outlives_a_crash(hub, chat, runner, submit):
    await hub.start()
    await chat.say("slow")
    await submit("look")
    await chat.say("later")
    await hub.crash_and_restart()
    await runner.last.finish()
    assert chat.texts() == ["Done: slow", "Done: look", "Done: later"]


async def test_it_has_the_rights_of_its_requester(hub, chat, runner, submit):
    await hub.start(allowed_users=ALICE)
    await submit("look")
    assert (runner.runs, chat.posts()) == ([], [])
    assert hub.sql("SELECT origin, author, result FROM turns") == [("button", BOB, "refused")]


async def test_it_spends_the_budget_of_its_requester(hub, chat, runner, submit):
    runner.outcome = {"charges": cost(2)}
    await hub.start(budget_user_daily_usd=1)
    await submit("first", key="first")
    await submit("second", key="second")
    await submit("third", key="third", requester=ALICE)
    assert runner.texts() == ["first", "third"]


async def test_a_place_on_a_platform_that_we_do_not_have_is_refused(hub, chat, submit):
    await hub.start()
    with pytest.raises(ValueError, match="elsewhere"):
        await submit("look", place=Place("elsewhere", "C1"))
    assert hub.sql("SELECT * FROM turns") == []
    assert await chat.ask("hello") == "Done: hello"


async def test_a_source_that_fails_leaves_nothing_behind(hub):
    def describe(db):
        db.insert("marks", {"name": "half done", "made_by": ""})
        raise ZeroDivisionError

    await hub.start()
    with pytest.raises(ZeroDivisionError):
        await hub.submit(describe)
    assert hub.sql("SELECT * FROM marks") == []


def store_what_sources_do(db, turn):
    timing = Timing(zone="UTC", cron="0 8 1 1 *")
    schedule = NewSchedule(owner=ALICE, place=GENERAL, prompt="Look.", timing=timing)
    schedules.add(db, schedule)
    card = Delivery(GENERAL.key, GENERAL, Post("Shall I?"))
    proposal = proposals.Proposal(id="proposal", schedule=schedule, created_at=db.now())
    proposals.add(db, proposal, turn, "call", [card])
    watches.match_settings(db, {GENERAL.channel: "digest"})
    watches.take_up(db, turn.message, "digest")
    left = BackgroundTask(session_id="session", id="task")
    background.add(db, turn, Outcome(text="", left_running=(left,)))
    episodes.record_occurrence(db, "restart")


async def test_every_table_can_gain_a_column(hub, chat, clock, runner):
    await hub.start(budget_daily_usd=1)
    await hub.stop()
    tables = hub.sql("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sq%'")
    for (table,) in tables:
        hub.sql(f"ALTER TABLE {table} ADD COLUMN added INTEGER NOT NULL DEFAULT 0")

    await hub.start()
    await chat.say("!access ask")
    await chat.say("slow")
    tool_call = command("make")
    await runner.last.show(tools=(ToolRecord(tool_call, "waiting"),))
    await runner.last.ask(tool_call, grant="make")
    card = chat.last
    await clock.leap(3 * 3600)  # for its reminder
    await chat.press(card, "Allow for this conversation")
    await runner.last.finish(charges=cost(0.9), logins=(Login("codex", "expired"),))
    assert "Done: slow" in chat.texts()
    (row,) = hub.sql("SELECT max(id) FROM turns")
    await chat.say("🎉", place=Place("chat", GENERAL.channel, chat.last.id), only_by_thread=True)
    turn = await hub.database.read(turns.get, *row)
    await hub.database.write(directors.add, turn, BOB)
    await hub.database.write(allowed_hosts.add, "", HostGrant("example.com"), chat.people[BOB])
    await hub.database.write(discord_guilds.first_seen, ["1"])
    pull = hub.forge.add(1)
    runner.outcome = {"published": pull.push("a")}
    await chat.say("push it")
    pull.review("Rename this.")
    follow = await hub.database.read(pull_requests.find, pull.link)
    await hub.database.write(
        blockers.add, follow, blockers.Kind.REVIEW, "A review", (), blockers.State.OFFERED
    )
    runner.outcome = {"is_error": True, "error_kind": ErrorKind.UNAVAILABLE}
    await chat.say("meet an outage")
    await chat.press(chat.last, "Try again")
    await hub.stop()
    async with Database(hub.database.path) as db:
        await db.write(store_what_sources_do, turn)
    hub.sql("INSERT INTO passages SELECT turn, run_id, call_id, 'Hm.', 0 FROM tool_calls")
    assert [table for (table,) in tables if not hub.sql(f"SELECT 1 FROM {table}")] == []
