"""The database as a file: opening it, bringing it to today's format, copying and checking it."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path

from gateway.clock import Clock
from gateway.store.errors import Locked, StoreError, explained
from gateway.store.locks import daemon_holding, exclusively
from gateway.store.sql import Sql
from gateway.store.stalls import OTHERWISE

_LONG_LOCK_SECONDS = 5


def migration_scripts() -> list[str]:
    """The script that makes format 1, and then one for each later format."""
    files = [file for file in resources.files("migrations").iterdir() if file.name.endswith(".sql")]
    return [file.read_text() for file in sorted(files, key=lambda file: file.name)]


def open_and_migrate(path: Path, clock: Clock) -> Sql:
    with explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with exclusively(path.with_name("migrate.lock")):
            db = Sql(path, clock)
            try:
                found_format = _format(db, path)
                db.execute("PRAGMA journal_mode = WAL")
                db.execute("PRAGMA synchronous = FULL")
                _migrate(db, path, found_format)
                db.execute("PRAGMA foreign_keys = ON")
            except BaseException:
                db.close()
                raise
        return db


def back_up(path: Path, target: Path) -> None:
    if target.exists():
        raise StoreError(f"{target} exists already. Name a new file.")
    with open_to_read(path) as db:
        try:
            _copy(db, target)
        except OSError as error:
            raise StoreError(f"Cannot write {target}: {error.strerror}.") from error


def inspect_database(path: Path) -> str:
    """Check every page, change nothing, and describe the database in a few words."""
    if not path.exists():
        return f"{path} will be created"
    with open_to_read(path) as db:
        found_format = _format(db, path)
        verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
        if verdict != "ok":
            raise StoreError(f"The database {path} is damaged: {verdict}. Restore a backup.")
    return f"{path}, format {found_format}"


def stays_locked(path: Path) -> bool:
    """Whether something keeps writers out for longer than any transaction of ours would."""
    if not path.exists():
        return False
    try:
        with explained(path), closing(sqlite3.connect(path, timeout=_LONG_LOCK_SECONDS)) as db:
            db.execute("BEGIN IMMEDIATE")
    except Locked:
        return True
    return False


def _format(db: sqlite3.Connection, path: Path) -> int:
    """0 for a new database. A format that is newer than ours is refused."""
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    newest = len(migration_scripts())
    if found > newest:
        raise StoreError(
            f"The database {path} is from a newer threadhand (format {found}; this one reads "
            f"up to {newest}). It was left untouched. Upgrade threadhand, or restore a backup."
        )
    return found


def _migrate(db: Sql, path: Path, found_format: int) -> None:
    is_new = found_format == 0
    for number, script in enumerate(migration_scripts()[found_format:], start=found_format + 1):
        if not is_new:
            if daemon := daemon_holding(path.parent):
                raise StoreError(f"An older threadhand ({daemon}) uses {path}. Restart it first.")
            _copy(db, path.with_name(f"{path.name}.before-{number}"))
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")


def _copy(db: sqlite3.Connection, target: Path) -> None:
    draft = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # so that the copy is a single file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def open_to_read(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.exists():
        raise StoreError(f"There is no database at {path}. Check DATA_DIR.")
    with explained(path), closing(sqlite3.connect(path, timeout=OTHERWISE.lock_seconds)) as db:
        db.execute("PRAGMA query_only = ON")
        # This read takes its lock now or fails. A backup would wait for that lock for ever.
        db.execute("PRAGMA user_version")
        yield db
