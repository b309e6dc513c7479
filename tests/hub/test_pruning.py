"""What is forgotten of a conversation that nobody uses any more, and what never is."""

import pytest

from gateway.model.runner import AgentSession
from gateway.store import retention
from tests.hub.harness.chat import BOB, GENERAL, thread_of
from tests.hub.harness.clock import DAY
from tests.hub.harness.runner import command, cost

LONG = 91 * DAY


def sizes(hub, *tables):
    return [hub.sql(f"SELECT count(*) FROM {table}")[0][0] for table in tables]


def session_ids(runner):
    return [session.id for session in runner.last.spec.sessions]


async def work(chat, runner, place, **outcome):
    """One turn, which leaves a session and a grant."""
    await chat.say("slow", place=place)
    await runner.last.ask(command("make"), grant="make")
    await chat.press(chat.last, "Allow for this conversation")
    await runner.last.finish(session=AgentSession("claude", "s1"), **outcome)


@pytest.fixture
async def thread(hub, chat):
    """One that people opened. It has a conversation of its own."""
    await hub.start(session_scope="thread")
    return thread_of(await chat.say("a topic", mention=False))


async def test_an_idle_thread_leaves_no_rows(hub, chat, clock, runner, thread):
    await work(chat, runner, thread, directory="/work")
    await clock.leap(89 * DAY)
    assert sizes(hub, "conversations", "sessions", "grants") == [1, 1, 1]
    await clock.leap(2 * DAY)
    assert sizes(hub, "conversations", "sessions", "grants") == [0, 0, 0]
    assert await chat.ask("back", place=thread) == "Done: back"


async def test_a_longer_retention_holds(hub, chat, clock, runner, thread):
    await hub.restart(retention_days=365)
    await work(chat, runner, thread)
    await clock.leap(364 * DAY)
    assert sizes(hub, "conversations", "sessions", "grants") == [1, 1, 1]


async def test_each_turn_starts_the_time_anew(hub, chat, clock, runner, thread):
    await work(chat, runner, thread)
    for _ in range(2):
        await clock.leap(60 * DAY)
        await chat.say("again", place=thread)
    assert (session_ids(runner), runner.last.spec.grants) == (["s1"], ("make",))


async def test_a_channel_keeps_its_session_but_not_its_grants(hub, chat, clock, runner):
    await hub.start()
    await work(chat, runner, GENERAL)
    await clock.leap(LONG)
    await chat.say("back")
    assert (session_ids(runner), runner.last.spec.grants) == (["s1"], ())


@pytest.mark.parametrize(
    ("choice", "field", "value"),
    [
        ("!access read-only", "access", "read-only"),
        ("!scope docs/**", "scope", ("docs/**",)),
        ("!model cheap", "tier", "cheap"),
        ("!backend codex", "backend", "codex"),
    ],
)
async def test_what_people_chose_stays(hub, chat, clock, runner, thread, choice, field, value):
    await hub.restart(allowed_backends="codex")
    await chat.say(choice, place=thread)
    await clock.leap(LONG)
    await chat.say("back", place=thread)
    assert getattr(runner.last.spec, field) == value


@pytest.mark.parametrize(("column", "value"), [("branch", "threadhand/x"), ("host", "worker-1")])
async def test_a_worktree_and_a_worker_stay_known(hub, chat, clock, runner, thread, column, value):
    await work(chat, runner, thread, directory="/work", **{column: value})
    await clock.leap(LONG)
    assert hub.sql(f"SELECT directory, {column} FROM conversations") == [("/work", value)]
    assert sizes(hub, "sessions", "grants") == [0, 0]


async def test_a_session_that_is_in_a_terminal_stays(hub, chat, clock, runner, thread):
    await work(chat, runner, thread)
    await chat.say("!handoff", place=thread)
    await clock.leap(LONG)
    assert (await chat.ask("!resume", place=thread)).startswith("Taken back")
    await chat.say("back", place=thread)
    assert session_ids(runner) == ["s1"]


async def test_a_conversation_with_an_open_turn_stays(hub, chat, clock, runner, thread):
    await work(chat, runner, thread)
    await chat.say("slow", place=thread)
    await hub.database.write(retention.prune_idle_conversations, clock.now())
    assert sizes(hub, "conversations", "sessions", "grants") == [1, 1, 1]
    await runner.last.finish()
    await clock.leap(LONG)
    assert sizes(hub, "conversations", "sessions", "grants") == [0, 0, 0]


async def test_the_bot_still_hears_in_a_thread_of_its_own(hub, chat, clock):
    await hub.start(session_scope="thread")
    own = thread_of(await chat.say("hello"))
    await clock.leap(LONG)
    assert await chat.ask("back", place=own, mention=False) == "Done: back"


async def test_old_marks_go_but_never_those_of_today(hub, chat, clock, runner):
    await hub.start(retention_days=0.01, budget_daily_usd=1, allowed_users="UALICE")
    await chat.say("let me in", by=BOB)
    await chat.say("slow")
    await runner.last.finish(charges=cost(0.9))
    await clock.leap(0.4 * DAY)
    assert sizes(hub, "marks") == [2]
    await clock.leap(LONG)
    assert sizes(hub, "marks") == [0]


async def test_more_than_one_batch_is_pruned(hub, clock):
    await hub.start()
    numbers = "WITH RECURSIVE copies (n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < 500)"
    hub.sql(f"{numbers} INSERT INTO marks (name, made_by, made_at) SELECT n, '', 1 FROM copies")
    hub.sql(
        f"{numbers} INSERT INTO conversations (key, idle_since, opened)"
        " SELECT 'chat:C1:' || n, n, n <= 300 FROM copies"
    )
    hub.sql(
        f"{numbers} INSERT INTO places (platform, channel, thread, cursor)"
        " SELECT 'chat', 'C1', n, 0 FROM copies"
    )
    await clock.leap(DAY)
    await clock.advance(5)
    assert sizes(hub, "marks", "conversations", "places WHERE thread != ''") == [0, 300, 0]
