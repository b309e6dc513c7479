"""What `!access` and `!scope` have set, and when. Commands count by when they were written."""

from __future__ import annotations

from typing import Literal

from backends.types import Access
from gateway.model.turn import Turn
from gateway.store.sql import Sql, from_json, to_json

_Name = Literal["access", "scope"]  # each is also a column of `conversations`
Scope = tuple[str, ...]


def set_access(db: Sql, command: Turn, access: Access) -> bool:
    """False if a later command has set it already, and so stands."""
    return _set(db, command, "access", access)


def set_scope(db: Sql, command: Turn, scope: Scope) -> bool:
    """As `set_access`."""
    return _set(db, command, "scope", to_json(scope))


def access_levels(db: Sql, turn: Turn) -> list[Access]:
    """Every level that was chosen for any moment since the turn was asked for."""
    return [Access(value) for value in _since_request(db, turn, "access") if value]


def scopes(db: Sql, turn: Turn) -> list[Scope]:
    """The scope that held when the turn was asked for, and then each later one."""
    return [from_json(Scope, value) for value in _since_request(db, turn, "scope")]


def _set(db: Sql, command: Turn, name: _Name, value: str) -> bool:
    key = {"conversation": command.conversation, "name": name}
    before = _current(db, command.conversation, name)
    db.insert("limits", {**key, "at": 0, "value": before}, "ON CONFLICT DO NOTHING")
    row = {**key, "at": command.requested_at, "value": value}
    db.insert("limits", row, "ON CONFLICT DO UPDATE SET value = excluded.value")

    later = "SELECT 1 FROM limits WHERE conversation = :conversation AND name = :name AND at > :at"
    if db.first(later, row):
        return False
    db.execute(f"UPDATE conversations SET {name} = :value WHERE key = :conversation", row)
    return True


def _since_request(db: Sql, turn: Turn, name: _Name) -> list[str]:
    table = "limits WHERE conversation = :conversation AND name = :name"
    rows = db.execute(
        f"SELECT value FROM {table}"
        f" AND at >= (SELECT max(at) FROM {table} AND at <= :wanted_at) ORDER BY at",
        {"conversation": turn.conversation, "name": name, "wanted_at": turn.last_wanted_at},
    )
    return [row["value"] for row in rows] or [_current(db, turn.conversation, name)]


def _current(db: Sql, conversation: str, name: _Name) -> str:
    row = db.execute(f"SELECT {name} FROM conversations WHERE key = ?", (conversation,)).fetchone()
    return str(row[name])
