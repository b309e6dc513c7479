"""SQLite's errors, in words that name the fix."""

from __future__ import annotations

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PRIMARY_CODE = 0xFF  # the rest of an extended error code only adds detail
# SQLite says "full" only when a plain write meets ENOSPC. It reports an I/O error when its shared
# memory cannot grow, when a quota is used up, and when the file system tells only at the sync.
_NO_ROOM = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR_SHMSIZE,
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_FSYNC,
    sqlite3.SQLITE_IOERR_TRUNCATE,
)


class StoreError(Exception):
    """The database cannot be used. The message names the cause and the fix."""


class Stalled(StoreError):
    """The database is sound, and the same transaction can succeed later."""


class Locked(Stalled):
    pass


class DiskFull(Stalled):
    pass


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns what goes wrong with the database at `path` into a `StoreError`."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # a bug of ours, which the operator cannot fix
    except (sqlite3.DatabaseError, OSError) as error:
        kind, fix = _kind_and_fix(error)
        raise kind(f"Cannot use the database {path}: {error}. {fix}") from error


def _kind_and_fix(error: Exception) -> tuple[type[StoreError], str]:
    code = getattr(error, "sqlite_errorcode", 0)
    if code & _PRIMARY_CODE in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return StoreError, "It is damaged: restore a backup, or move it away to start afresh."
    if code & _PRIMARY_CODE == sqlite3.SQLITE_BUSY:
        return Locked, "Another program holds a lock on it: close that program."
    if code in _NO_ROOM or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull, "Its disk takes no more: free some space, or else check the disk."
    return StoreError, "Check that its disk is not full and that this user may write to DATA_DIR."
