"""The history of what `!access`, `!scope` and `!repo` have set in each conversation.

A value holds from the time when its command was written, even if the command reached us later.
"""

from __future__ import annotations

from typing import Literal

from backends.types import Access
from gateway.model.turn import Turn
from gateway.store import conversations
from gateway.store.sql import Sql, from_json, to_json

_Name = Literal["access", "scope", "repository"]  # each is also a column of `conversations`
_INHERITED: tuple[_Name, ...] = ("access", "scope")
Scope = tuple[str, ...]
_START = 0  # the time of the value that held before any command


def set_access(db: Sql, command: Turn, access: Access) -> bool:
    """False if a command that was written later has set it already, and so wins."""
    return _set(db, command.conversation, "access", access, command.requested_at)


def set_scope(db: Sql, command: Turn, scope: Scope) -> bool:
    """As `set_access`."""
    return _set(db, command.conversation, "scope", to_json(scope), command.requested_at)


def set_repository(db: Sql, turn: Turn, name: str) -> None:
    at = max(turn.requested_at, repository_set_at(db, turn.conversation))
    _set(db, turn.conversation, "repository", name, at)


def repository_set_at(db: Sql, conversation: str) -> int:
    """When it was last set, or 0."""
    query = "SELECT max(at) FROM limits WHERE conversation = ? AND name = 'repository'"
    return int(db.execute(query, (conversation,)).fetchone()[0] or _START)


def repository_at(db: Sql, conversation: str, at: int) -> str:
    if not conversations.find(db, conversation):
        return ""
    return _since(db, conversation, "repository", at)[0]


def inherit(db: Sql, heir: str, source: str, at: int) -> None:
    """Start `heir` with the access and scope that `source` had at that time.

    Commands sent in `heir` itself still win.
    """
    if not conversations.find(db, source):
        return
    for name in _INHERITED:
        inherited = _since(db, source, name, at)[0]
        if inherited != _since(db, heir, name, _START)[0]:
            _set(db, heir, name, inherited, _START)


def access_levels(db: Sql, turn: Turn) -> list[Access]:
    """Every level that was chosen for any moment since the turn was asked for."""
    return [Access(value) for value in _since_request(db, turn, "access") if value]


def scopes(db: Sql, turn: Turn) -> list[Scope]:
    """The scope that held when the turn was asked for, and then each later one."""
    return [from_json(Scope, value) for value in _since_request(db, turn, "scope")]


def _set(db: Sql, conversation: str, name: _Name, value: str, at: int) -> bool:
    key = {"conversation": conversation, "name": name}
    before = _current(db, conversation, name)
    db.insert("limits", {**key, "at": _START, "value": before}, "ON CONFLICT DO NOTHING")
    row = {**key, "at": at, "value": value}
    db.insert("limits", row, "ON CONFLICT DO UPDATE SET value = excluded.value")

    later = "SELECT 1 FROM limits WHERE conversation = :conversation AND name = :name AND at > :at"
    if db.first(later, row):
        return False
    db.execute(f"UPDATE conversations SET {name} = :value WHERE key = :conversation", row)
    return True


def _since_request(db: Sql, turn: Turn, name: _Name) -> list[str]:
    return _since(db, turn.conversation, name, turn.last_wanted_at)


def _since(db: Sql, conversation: str, name: _Name, at: int) -> list[str]:
    """The value that held at that time, and then each later one."""
    table = "limits WHERE conversation = :conversation AND name = :name"
    rows = db.execute(
        f"SELECT value FROM {table}"
        f" AND at >= (SELECT max(at) FROM {table} AND at <= :at) ORDER BY at",
        {"conversation": conversation, "name": name, "at": at},
    )
    return [row["value"] for row in rows] or [_current(db, conversation, name)]


def _current(db: Sql, conversation: str, name: _Name) -> str:
    row = db.execute(f"SELECT {name} FROM conversations WHERE key = ?", (conversation,)).fetchone()
    return str(row[name])
