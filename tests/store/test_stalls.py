"""A locked database or a full disk holds writes back, and loses none."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager

import pytest
from structlog.testing import capture_logs

from gateway.store import marks, stalls
from gateway.store.database import Database
from gateway.store.errors import DiskFull, Locked, StoreError
from gateway.store.migrate import back_up
from gateway.store.stalls import WHILE_SERVING, Patience
from tests.standins.chat import until


@pytest.fixture(autouse=True)
def no_long_waits(monkeypatch):
    monkeypatch.setattr(stalls, "_WARN_AFTER_SECONDS", 0)
    monkeypatch.setattr(stalls, "_BETWEEN_ATTEMPTS_SECONDS", 0.001)
    monkeypatch.setattr(stalls, "OTHERWISE", Patience(lock_seconds=0.1, disk_seconds=0))


@pytest.fixture
async def db(tmp_path):
    async with Database(tmp_path / "threadhand.db") as database:
        await database.execute("CREATE TABLE notes (name TEXT, filler BLOB)")
        yield database


def note(db, name, size=10_000):
    db.execute("INSERT INTO notes VALUES (?, zeroblob(?))", (name, size))
    return name


def notes(db):
    return [name for (name,) in db.execute("SELECT name FROM notes ORDER BY rowid")]


@contextmanager
def locked(path, mode="NORMAL"):
    with closing(sqlite3.connect(path)) as other:
        other.execute(f"PRAGMA locking_mode = {mode}")
        other.execute("BEGIN EXCLUSIVE")
        yield other


async def lock(db):
    other = sqlite3.connect(db.path)
    other.execute("BEGIN IMMEDIATE")

    async def unlock():
        other.close()

    return unlock


async def fill_disk(db):
    async def limit(pages):
        await db.execute_fetchall(f"PRAGMA max_page_count = {pages}")

    await limit(1)  # which SQLite raises to the present size
    while True:
        try:
            await db.execute(
                "INSERT INTO marks (name, made_by) VALUES (random(), zeroblob(500)||'')"
            )
        except sqlite3.OperationalError:  # the free pages are used up too
            return lambda: limit(10**6)


on_both_faults = pytest.mark.parametrize("fault", [lock, fill_disk])


@on_both_faults
async def test_writes_wait_in_their_order_while_reads_go_on(db, fault):
    db.stalls.patience = WHILE_SERVING
    mend = await fault(db)
    with capture_logs() as logs:
        writes = [asyncio.create_task(db.write(note, name)) for name in "ab"]
        await until(lambda: db.stalls.cause)
        writes.append(asyncio.create_task(db.write(note, "c", 0)))  # it alone would find room
        for _ in range(5):
            assert await db.read(notes) == []
        assert not any(write.done() for write in writes)

        await mend()
        writes.append(asyncio.create_task(db.write(note, "d")))
        assert await asyncio.gather(*writes) == list("abcd")
    assert await db.read(notes) == list("abcd")
    assert [entry["log_level"] for entry in logs] == ["warning", "info"]
    assert db.stalls.cause == ""


@on_both_faults
async def test_a_write_that_is_cancelled_while_it_waits_is_never_made(db, fault):
    db.stalls.patience = WHILE_SERVING
    mend = await fault(db)
    writes = {name: asyncio.create_task(db.write(note, name)) for name in "abcd"}
    await until(lambda: db.stalls.cause)
    for name in "ac":
        writes[name].cancel()
    await asyncio.wait([writes["a"], writes["c"]])
    await db.read(notes)  # so that no attempt is under way that began before
    await mend()
    await asyncio.wait(writes.values())
    assert await db.read(notes) == ["b", "d"]


async def test_a_faulty_write_among_the_waiting_fails_alone(db):
    db.stalls.patience = WHILE_SERVING
    unlock = await lock(db)
    steps = [db.write(note, "a"), db.write(lambda _: 1 / 0), db.write(note, "b")]
    results = asyncio.gather(*steps, return_exceptions=True)
    await until(lambda: db.stalls.cause)
    await unlock()
    first, failed, last = await results
    assert (first, type(failed), last) == ("a", ZeroDivisionError, "b")


@pytest.mark.parametrize(
    ("fault", "error", "fix"),
    [(lock, Locked, "close that program"), (fill_disk, DiskFull, "free some space")],
)
async def test_a_command_gives_up_and_its_write_is_never_made(db, fault, error, fix):
    mend = await fault(db)
    with capture_logs() as logs, pytest.raises(error, match=fix):
        await db.write(note, "a")
    await mend()
    await db.write(note, "b")
    assert (await db.read(notes), logs) == (["b"], [])


async def test_damage_is_not_waited_out(db):
    await db.write(marks.add, "a")
    await db.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
    async with Database(db.path) as serving:
        serving.stalls.patience = WHILE_SERVING
        with db.path.open("r+b") as file:
            file.seek(4096)
            file.write(b"\xa5" * (db.path.stat().st_size - 4096))
        with pytest.raises(StoreError, match="damaged"):
            await serving.write(marks.add, "b")


async def test_opening_and_copying_give_up_on_a_lock(db, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.store.migrate.OTHERWISE", stalls.OTHERWISE)
    await db.close()
    with locked(db.path, "EXCLUSIVE"):
        with pytest.raises(Locked):
            await Database(db.path)
        with pytest.raises(Locked):
            back_up(db.path, tmp_path / "copy.db")
