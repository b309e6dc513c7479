"""What a release stored opens whole.

A real daemon wrote the first file in released/. Each later one is the one before it, upgraded, and
with something in whatever is new.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from backends.types import ContextFill
from gateway.model.chat import Place
from gateway.model.turn import OriginKind
from gateway.store import (
    approvals,
    audit,
    background,
    conversations,
    cursors,
    ledger,
    outbox,
    proposals,
    pull_requests,
    queue,
    runs,
    schedules,
    turns,
    watches,
)
from gateway.store.database import Database
from gateway.store.migrate import migration_scripts

RELEASED = sorted((Path(__file__).parent / "released").glob("format-*.db"))
CHANNEL = Place("slack", "C0GENERAL")


@pytest.fixture(params=RELEASED, ids=lambda path: path.stem)
def path(request, tmp_path):
    return Path(shutil.copy(request.param, tmp_path / "threadhand.db"))


def schema(db):
    return db.execute("SELECT sql FROM sqlite_schema ORDER BY name").fetchall()


def sizes(path):
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {
            name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables
        }


def format_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_every_format_has_a_file():
    assert len(RELEASED) == len(migration_scripts())


def test_released_migrations_are_unchanged(path):
    with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(":memory:")) as new:
        for script in migration_scripts()[: format_of(path)]:
            new.executescript(script)
        assert schema(new) == schema(old)


async def test_it_opens_whole(path):
    before, format_number = sizes(path), format_of(path)
    assert all(before.values())
    async with Database(path) as db:
        await db.read(check_conversation)
        await db.read(check_unfinished_work)
        [session] = (await db.read(conversations.sessions, CHANNEL.key)).values()
        fix = await db.read(turns.get, 10)
        if format_number >= 8:
            await db.read(check_sources)
    if format_number >= 3:
        assert (fix.origin.kind, fix.message) == (OriginKind.BUTTON, None)
    assert session.context == (None if format_number == 1 else ContextFill(1_200, 128_000))
    assert sizes(path).items() >= before.items()


def check_conversation(db):
    conversation = conversations.get(db, CHANNEL.key)
    assert (conversation.model, conversation.scope) == ("strong", ("**/*.txt",))
    assert list(conversations.sessions(db, CHANNEL.key)) == ["openai"]
    history = conversations.recent_exchanges(db, conversation)
    assert [(exchange.author, exchange.request) for exchange in history][:2] == [
        ("alice", "PING-1"),
        ("alice", "RUN: touch a.txt"),
    ]
    assert "touch a.txt" in conversations.grants(db, CHANNEL.key)[0]
    assert CHANNEL in cursors.known_places(db, "slack")
    (spend,) = ledger.report(db, "backend", "2000-01-01")
    assert (spend.key, spend.prompt_tokens, spend.cost_usd) == ("openai", 600, pytest.approx(0.6))
    call = next(row for row in audit.rows(db, audit.AuditFilter()) if row.tool)
    assert (call.target, call.decided_by) == ("touch a.txt", "bob (U0BOB)")
    stored = [turns.get(db, number) for (number,) in db.execute("SELECT id FROM turns").fetchall()]
    assert [ticket.file for turn in stored for ticket in turn.tickets] == ["a.txt"]


def check_sources(db):
    (schedule,) = schedules.listed(db)
    assert (schedule.timing.cron, schedule.timing.zone) == ("0 8 * * 1-5", "Europe/Berlin")
    assert proposals.get(db, "0123456789abcdef0123").schedule.prompt == "Check the dependencies"
    assert watches.state_of(db, CHANNEL.channel).failures == 1
    assert [task.command for task in background.every(db)] == ["make test"]


def check_unfinished_work(db):
    running, waiting = queue.open_turns(db, "")
    assert (running.state, running.text) == ("running", "WRITE: b.txt")
    assert [file.name for file in waiting.message.files] == ["notes.txt"]
    assert [record.verdict for record in runs.tool_calls(db, running)] == ["waiting"]
    cards = db.execute("SELECT id FROM approvals ORDER BY created_at").fetchall()
    used, open_card = (approvals.get(db, card) for (card,) in cards)
    assert used.decision.allowed and "+written" in open_card.request.subject.detail
    assert outbox.message_id_of(db, open_card.id)
    unsent = outbox.next_in(db, "", Place("slack", "C0OTHER").key)
    assert unsent.post.file.data.startswith(b"xxx")


async def test_an_earlier_press_of_fix_these_gets_its_origin(tmp_path):
    path = Path(shutil.copy(RELEASED[0], tmp_path / "threadhand.db"))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE turns SET message_id = message_id || '+fix' WHERE state = 'waiting'")
    async with Database(path) as db:
        running, waiting = await db.read(queue.open_turns, "")
    assert (running.origin.kind, waiting.origin.kind) == (OriginKind.MESSAGE, OriginKind.BUTTON)


async def test_a_followed_pull_request_opens_whole(tmp_path):
    async with Database(Path(shutil.copy(RELEASED[5], tmp_path / "threadhand.db"))) as db:
        (follow,) = await db.read(pull_requests.followed)
        publishing = await db.read(pull_requests.publishing_turn, follow)
        conversation = await db.read(conversations.get, publishing.conversation)
    assert (follow.link.url, follow.covered_fixes) == ("https://github.com/team/api/pull/12", 2)
    assert conversation.pull_request == follow.link
