"""What people do today costs the database no more for all that they did before.

The work is counted in steps of SQLite's own machine, which do not depend on the clock.
"""

import pytest

from gateway.store.turns import RECENT_COUNT
from tests.hub.harness.chat import CAROL, DM, thread_of
from tests.hub.harness.runner import command

OLD_TURNS = RECENT_COUNT + 500

# Copies of the first turn. Every other one is in a thread of its own.
COPY_FIRST_TURN = """
WITH RECURSIVE numbers (n) AS (
    SELECT max(id) + 1 FROM turns UNION ALL SELECT n + 1 FROM numbers LIMIT ?
)
INSERT INTO turns (tag, message_id, thread, {kept})
SELECT 'old' || n, 'old' || n, iif(n % 2, 'old' || n, ''), {kept} FROM numbers, turns WHERE id = 1
"""


async def a_request(chat, runner):
    assert await chat.ask("hello") == "Done: hello"


async def a_dm(chat, runner):
    assert await chat.ask("hello", place=DM) == "Done: hello"


async def talk_in_a_task(chat, runner):
    thread = thread_of(await chat.say("!task hello"))
    await chat.say("bob, lunch?", by=CAROL, place=thread, mention=False)
    assert await chat.ask("go on", place=thread, mention=False) == "Done: go on"


async def a_card_that_is_denied(chat, runner):
    await chat.say("slow")
    await runner.last.ask(command("make"))
    await chat.say("no, not that")
    await runner.last.finish()


async def commands(chat, runner):
    for text in ("!status", "!log", "!stop", "!repo", "!model", "!new"):
        await chat.say(text)


async def steps_of(hub, clock, action):
    steps = 0

    def count():
        nonlocal steps
        steps += 1

    await clock.advance(5)
    await hub.database.set_progress_handler(count, 1)
    await action
    await clock.advance(5)
    await hub.database.set_progress_handler(None, 1)
    return steps


def add_old_turns(hub):
    columns = [name for (name,) in hub.sql("SELECT name FROM pragma_table_info('turns')")]
    kept = [name for name in columns if name not in ("id", "tag", "message_id", "thread")]
    hub.sql(COPY_FIRST_TURN.format(kept=", ".join(kept)), OLD_TURNS)


@pytest.mark.parametrize("scope", ["channel", "thread"])
@pytest.mark.parametrize(
    "action", [a_request, a_dm, talk_in_a_task, a_card_that_is_denied, commands]
)
async def test_old_turns_are_not_read(hub, chat, clock, runner, scope, action):
    await hub.start(session_scope=scope)
    await chat.say("hello")
    add_old_turns(hub)
    before = await steps_of(hub, clock, action(chat, runner))
    add_old_turns(hub)
    after = await steps_of(hub, clock, action(chat, runner))
    assert 0 < after < before + OLD_TURNS
