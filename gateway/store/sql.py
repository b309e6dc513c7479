"""What a transaction works with: the connection, new ids, and JSON columns."""

from __future__ import annotations

import dataclasses
import json
import os
import sqlite3
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from backends.text import well_formed
from gateway.clock import Clock

T = TypeVar("T")

# SQLite sleeps on the database's thread, where reads wait too. `Stalls` does any longer waiting.
_LOCK_SECONDS = 0.05


class Sql(sqlite3.Connection):
    """The connection that every function of the store takes as its first argument."""

    def __init__(self, database: str | os.PathLike[str], clock: Clock) -> None:
        super().__init__(database, timeout=_LOCK_SECONDS, isolation_level=None)
        self.row_factory = sqlite3.Row
        self._clock = clock
        self.outbox_queues_to_wake: list[str] = []  # those that this transaction has added to

    def now(self) -> int:
        return self._clock.now()

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if isinstance(parameters, Mapping):
            storable = {name: _storable(value) for name, value in parameters.items()}
            return super().execute(sql, storable)
        return super().execute(sql, [_storable(value) for value in parameters])

    def first(self, sql: str, parameters: Any = (), /) -> sqlite3.Row | None:
        """The first row. All are fetched, since a write with RETURNING ends only then."""
        rows = self.execute(sql, parameters).fetchall()
        return rows[0] if rows else None

    def insert(self, table: str, row: Mapping[str, object], clause: str = "") -> sqlite3.Cursor:
        """Names its columns, so a table may gain others. `clause` is ON CONFLICT or the like."""
        columns = ", ".join(row)
        values = ", ".join(f":{column}" for column in row)
        return self.execute(f"INSERT INTO {table} ({columns}) VALUES ({values}) {clause}", row)


def _storable(value: object) -> object:
    return well_formed(value) if isinstance(value, str) else value


def new_id() -> str:
    return os.urandom(10).hex()


def fields_of(instance: Any) -> dict[str, Any]:
    """A dataclass as a dictionary. Unlike `dataclasses.asdict`, this copies none of the values."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def to_json(value: object) -> str:
    # Not pydantic's own writer, which refuses half a surrogate pair. `Sql.execute` mends those.
    return json.dumps(value, default=fields_of, ensure_ascii=False)


_adapter_for = cache(TypeAdapter)


def from_json(kind: type[T], text: str) -> T:
    adapter: TypeAdapter[T] = _adapter_for(kind)  # type: ignore[arg-type]
    return adapter.validate_json(text)
