"""SQLite's errors, in words that name the fix."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PRIMARY_CODE = 0xFF  # the rest of an extended error code only adds detail


class StoreError(Exception):
    """The database cannot be used. The message names the cause and the fix."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns what goes wrong with the database at `path` into a `StoreError`."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # a bug of ours, which the operator cannot fix
    except (sqlite3.DatabaseError, OSError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            fix = "It is damaged: restore a backup, or move it away to start afresh."
        elif code == sqlite3.SQLITE_BUSY:
            fix = "Another program holds a lock on it: close that program."
        else:
            fix = "Check that its disk is not full and that this user may write to DATA_DIR."
        raise StoreError(f"Cannot use the database {path}: {error}. {fix}") from error
