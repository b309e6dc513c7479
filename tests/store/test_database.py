import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from gateway import SessionManager
from gateway.store import migrate
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.migrate import inspect_database


@pytest.fixture
async def path(tmp_path):
    sessions = await SessionManager.open(tmp_path / "threadhand.db")
    await sessions.set("slack:C1", "claude", "kept")
    await sessions.close()
    return tmp_path / "threadhand.db"


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize(("scope", "shared"), [("channel", True), ("thread", False)])
async def test_sessions_follow_the_scope_and_survive_reopening(tmp_path, scope, shared):
    sessions = await SessionManager.open(tmp_path / "s.db", scope)
    await sessions.set(await sessions.conversation("slack", "C1", "1.100"), "claude", "abc")
    await sessions.close()
    sessions = await SessionManager.open(tmp_path / "s.db", scope)
    same = await sessions.conversation("slack", "C1", "1.100")
    sibling = await sessions.conversation("slack", "C1", "1.200")
    assert await sessions.get(same, "claude") == "abc"
    assert await sessions.get(same, "codex") is None
    assert await sessions.get(sibling, "claude") == ("abc" if shared else None)
    await sessions.clear(same)
    assert await sessions.get(same, "claude") is None
    await sessions.close()


async def test_commits_are_durable(path):
    async with Database(path) as db:
        for pragma, wanted in (("journal_mode", "wal"), ("synchronous", 2)):
            assert (await db.execute_fetchall(f"PRAGMA {pragma}"))[0][0] == wanted


async def test_a_newer_database_is_refused_untouched(path):
    query(path, "PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="newer"):
        await Database(path)
    assert path.read_bytes() == before


async def test_a_copy_is_taken_before_a_migration(path, monkeypatch):
    scripts = [*migrate.migration_scripts(), "DELETE FROM sessions"]
    monkeypatch.setattr(migrate, "migration_scripts", lambda: scripts)
    async with Database(path):
        pass
    copy = path.with_name(f"threadhand.db.before-{len(scripts)}")
    assert query(path, "SELECT * FROM sessions") == []
    assert query(copy, "SELECT session_id FROM sessions") == [("kept",)]


async def test_a_failed_migration_changes_nothing(path, monkeypatch):
    scripts = [*migrate.migration_scripts(), "DELETE FROM sessions; DELETE FROM nowhere"]
    monkeypatch.setattr(migrate, "migration_scripts", lambda: scripts)
    with pytest.raises(StoreError, match="nowhere"):
        await Database(path)
    assert query(path, "SELECT session_id FROM sessions") == [("kept",)]
    assert query(path, "PRAGMA user_version") == [(len(scripts) - 1,)]


@pytest.mark.parametrize("start", [0, 4096])
async def test_damage_is_named(path, start):
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xa5" * (len(content) - start))
    with pytest.raises(StoreError, match="damaged"):
        sessions = await SessionManager.open(path)
        try:
            await sessions.get("slack:C1", "claude")
        finally:
            await sessions.close()
    with pytest.raises(StoreError, match="damaged"):
        inspect_database(path)


async def test_a_failed_step_rolls_back_alone(path):
    def fail(db):
        db.execute("DELETE FROM sessions")
        raise ZeroDivisionError

    def mark(db, name):
        return db.execute("INSERT INTO marks (name, made_by) VALUES (?, '')", (name,)).rowcount

    async with Database(path) as db:
        queued = threading.Event()  # holds the thread, so that the three share a transaction
        steps = [
            db.read(lambda _: queued.wait()),
            db.write(mark, "a"),
            db.write(fail),
            db.write(mark, "b"),
        ]
        results = asyncio.gather(*steps, return_exceptions=True)
        asyncio.get_running_loop().call_soon(queued.set)
        _, first, failed, last = await results
    assert (first, type(failed), last) == (1, ZeroDivisionError, 1)
    assert query(path, "SELECT session_id FROM sessions") == [("kept",)]
    assert query(path, "SELECT name FROM marks") == [("a",), ("b",)]
