"""Pruning on a database that a release wrote, and in terminals."""

import shutil

import pytest

from gateway.clock import DAY
from gateway.model.runner import AgentSession
from gateway.store import conversations, ledger, marks, retention
from gateway.store.database import Database
from tests.store.test_released import CHANNEL, RELEASED


@pytest.fixture
async def db(tmp_path):
    shutil.copy(RELEASED[0], tmp_path / "threadhand.db")
    async with Database(tmp_path / "threadhand.db") as database:
        yield database


async def test_an_upgrade_dates_what_is_there_and_counts_no_cost_twice(db):
    [(name,), *_] = await db.execute_fetchall("SELECT name FROM marks")
    await db.write(retention.prune_marks, db.clock.now() - DAY)
    assert await db.read(marks.exists, name)

    [(idle_since, last_end)] = await db.execute_fetchall(
        "SELECT idle_since, max(finished_at) FROM conversations JOIN turns ON conversation = key"
        " WHERE key = ?",
        (CHANNEL.key,),
    )
    assert idle_since == last_end > 0

    [(for_budgets,)] = await db.execute_fetchall("SELECT sum(usd) FROM daily_spend")
    [spend] = await db.read(ledger.report, "backend", "2000")
    assert for_budgets == pytest.approx(spend.cost_usd)


@pytest.mark.parametrize(
    ("key", "stays"),
    [("terminal:ask-0123456789ab", False), ("terminal:ask-me", True), ("slack:D1", True)],
)
async def test_only_a_conversation_without_a_name_loses_its_session(db, key, stays):
    await db.write(conversations.create_if_new, key, 1, False)
    await db.write(conversations.save_session, key, AgentSession("claude", "s1"))
    await db.execute("UPDATE conversations SET idle_since = 1")
    await db.write(retention.prune_idle_conversations, 2)
    assert bool(await db.read(conversations.sessions, key)) is stays


@pytest.mark.parametrize("prune", [retention.prune_marks, retention.prune_idle_conversations])
async def test_pruning_reads_no_whole_table(db, prune):
    await db.write(conversations.create_if_new, "slack:C1:1.1", 1, False)
    await db.execute("UPDATE conversations SET idle_since = 1")
    statements = []
    await db.set_trace_callback(statements.append)
    await db.write(prune, 2)
    await db.set_trace_callback(None)
    steps = []
    for statement in statements:
        steps += [row[3] for row in await db.execute_fetchall(f"EXPLAIN QUERY PLAN {statement}")]
    assert steps and [step for step in steps if step.startswith("SCAN")] == []
