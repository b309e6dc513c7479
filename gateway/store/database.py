"""Opening, migrating and copying the database, and running transactions on it."""

from __future__ import annotations

import dataclasses
import json
import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import aiosqlite
from pydantic import TypeAdapter

from backends.text import well_formed
from gateway.clock import REAL_CLOCK, Clock
from gateway.store.locks import daemon_holding, exclusively

P = ParamSpec("P")
T = TypeVar("T")


class StoreError(Exception):
    """The database cannot be used. The message names the cause and the fix."""


class Sql(sqlite3.Connection):
    clock: Clock

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        return super().execute(sql, [well_formed(p) if type(p) is str else p for p in parameters])

    def now(self) -> int:
        return self.clock.now()


def new_id() -> str:
    return os.urandom(10).hex()


def to_json(value: object) -> str:
    return json.dumps(value, default=dataclasses.asdict, ensure_ascii=False)


_adapter = cache(TypeAdapter)


def from_json(kind: type[T], text: str) -> T:
    adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]
    return adapter.validate_json(text)


_Write = tuple[Callable[[Sql], Any], Future[Any]]


class Database(aiosqlite.Connection):
    """A transaction is one plain function on the connection's thread.

    So it costs one thread switch, and no cancelled task can leave it half done. A write may
    be rolled back and run again, so it must change nothing but the database.
    """

    def __init__(self, path: Path, clock: Clock = REAL_CLOCK) -> None:
        super().__init__(lambda: _open(path, clock), iter_chunk_size=64)
        self.path = path
        self.clock = clock
        self._writes: deque[_Write] = deque()

    async def _connect(self) -> Self:
        try:
            await super()._connect()
        except BaseException:
            self._thread.join()  # or it may outlive the loop, and print a traceback
            raise
        return self

    async def read(
        self, step: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run(db: Sql) -> T:
            with _explained(self.path), db:
                db.execute("BEGIN")
                return step(db, *args, **kwargs)

        return await self._on_thread(run)

    async def write(
        self, step: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns once it is on disk. Steps that wait together share one commit."""
        result: Future[T] = Future()
        self._writes.append((lambda db: step(db, *args, **kwargs), result))
        await self._on_thread(self._commit_waiting)
        return result.result()

    async def _on_thread(self, run: Callable[[Sql], T]) -> T:
        result: T = await self._execute(run, self._conn)  # type: ignore[no-untyped-call]
        return result

    def _commit_waiting(self, db: Sql) -> None:
        batch = [self._writes.popleft() for _ in range(len(self._writes))]
        if len(batch) > 1:
            with suppress(Exception):
                return self._commit(db, batch)
        for step, result in batch:  # alone, so that one step's failure is only its own
            try:
                self._commit(db, [(step, result)])
            except Exception as error:
                result.set_exception(error)
        return None

    def _commit(self, db: Sql, batch: list[_Write]) -> None:
        with _explained(self.path), db:
            db.execute("BEGIN IMMEDIATE")
            values = [step(db) for step, _ in batch]
        for (_, result), value in zip(batch, values, strict=True):
            result.set_result(value)


def _migrations() -> list[str]:
    files = (f for f in resources.files("migrations").iterdir() if f.name.endswith(".sql"))
    return [file.read_text() for file in sorted(files, key=lambda file: file.name)]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # our bug, not the operator's
    except (sqlite3.DatabaseError, OSError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            fix = "It is damaged: restore a backup, or move it away to start afresh."
        elif code == sqlite3.SQLITE_BUSY:
            fix = "Another program holds a lock on it: close that program."
        else:
            fix = "Check that its disk is not full and that this user may write to DATA_DIR."
        raise StoreError(f"Cannot use the database {path}: {error}. {fix}") from error


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > (known := len(_migrations())):
        raise StoreError(
            f"The database {path} is from a newer threadhand (format {version}; this one reads "
            f"up to {known}). It was left untouched. Upgrade threadhand, or restore a backup."
        )
    return version


def _open(path: Path, clock: Clock) -> Sql:
    with _explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with exclusively(path.with_name("migrate.lock")):
            db = sqlite3.connect(path, timeout=30, isolation_level=None, factory=Sql)
            try:
                db.clock = clock
                db.row_factory = sqlite3.Row
                version = _version(db, path)
                db.execute("PRAGMA journal_mode = WAL")
                db.execute("PRAGMA synchronous = FULL")
                _migrate(db, path, version)
                db.execute("PRAGMA foreign_keys = ON")
            except BaseException:
                db.close()
                raise
        return db


def _migrate(db: Sql, path: Path, version: int) -> None:
    for number, script in enumerate(_migrations()[version:], version + 1):
        if version:
            if daemon := daemon_holding(path.parent):
                raise StoreError(f"An older threadhand ({daemon}) uses {path}. Restart it first.")
            _copy(db, path.with_name(f"{path.name}.before-{number}"))
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")


def _copy(db: sqlite3.Connection, target: Path) -> None:
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        partial.touch(mode=0o600)
        with closing(sqlite3.connect(partial)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, whole
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _existing(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.exists():
        raise StoreError(f"There is no database at {path}. Check DATA_DIR.")
    with _explained(path), closing(sqlite3.connect(path, timeout=30)) as db:
        db.execute("PRAGMA query_only = ON")
        yield db


def back_up(path: Path, target: Path) -> None:
    if target.exists():
        raise StoreError(f"{target} exists already. Name a new file.")
    with _existing(path) as db:
        try:
            _copy(db, target)
        except OSError as error:
            raise StoreError(f"Cannot write {target}: {error.strerror}.") from error


def inspect_database(path: Path) -> str:
    """Check every page, and change nothing."""
    if not path.exists():
        return f"{path} will be created"
    with _existing(path) as db:
        version = _version(db, path)
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise StoreError(f"The database {path} is damaged: {verdict}. Restore a backup.")
    return f"{path}, format {version}"
