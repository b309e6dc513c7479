"""Conversations, and the agent session that each has with each backend."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from backends.types import ContextFill
from gateway.model.chat import Place
from gateway.model.runner import AgentSession, Exchange
from gateway.store.database import Database, Sql

RECAP_TURNS = 20
RECAP_CHARS = 4000

Setting = Literal["backend", "model", "access", "scope", "host", "held_by", "directory", "branch"]


@dataclass(frozen=True)
class Conversation:
    key: str
    created_at: int = 0
    opened: bool = False
    epoch: int = 0
    backend: str = ""  # this and the next three are empty until someone chooses
    model: str = ""  # a model's name or a tier's
    access: str = ""
    scope: tuple[str, ...] = ()
    host: str = ""
    held_by: str = ""
    directory: str = ""
    branch: str = ""


@dataclass(frozen=True)
class Memory:
    """What a turn starts from."""

    conversation: Conversation
    sessions: tuple[AgentSession, ...]
    grants: tuple[str, ...]
    history: tuple[Exchange, ...]


def find(db: Sql, key: str) -> Conversation | None:
    row = db.execute("SELECT * FROM conversations WHERE key = ?", (key,)).fetchone()
    return Conversation(**{**row, "scope": tuple(json.loads(row["scope"]))}) if row else None


def home(db: Sql, place: Place, by_thread: bool) -> Place:
    """Whose conversation a place shares. A thread that has its own keeps it in any scope."""
    return place if by_thread or (place.thread and find(db, place.key)) else place.parent


def create(db: Sql, key: str, at: int, opened: bool) -> None:
    query = "INSERT OR IGNORE INTO conversations (key, created_at, opened) VALUES (?, ?, ?)"
    db.execute(query, (key, at, opened))


def update(db: Sql, key: str, changes: dict[Setting, str]) -> None:
    for column, value in changes.items():
        query = f"UPDATE conversations SET {column} = ?1 WHERE key = ?2 AND {column} != ?1"
        db.execute(query, (value, key))


def agent_sessions(db: Sql, key: str) -> tuple[AgentSession, ...]:
    rows = db.execute(
        "SELECT backend, session_id, seen, context_tokens, context_limit FROM sessions"
        " WHERE conversation = ?",
        (key,),
    )
    return tuple(
        AgentSession(backend, session_id, seen, ContextFill(tokens, limit) if tokens else None)
        for backend, session_id, seen, tokens, limit in rows
    )


def recall(db: Sql, key: str, but_granted_by: str = "") -> Memory:
    conversation = find(db, key) or Conversation(key)
    query = "SELECT DISTINCT covers FROM grants WHERE conversation = ? AND granted_by != ?"
    grants = db.execute(query, (key, but_granted_by)).fetchall()
    history = db.execute(
        "SELECT started_at, author_name, substr(request, 1, ?1), substr(answer, 1, ?1) FROM ("
        " SELECT * FROM turns WHERE conversation = ?2 AND answer IS NOT NULL"
        " ORDER BY started_at DESC LIMIT ?3) WHERE epoch = ?4 ORDER BY started_at",
        (RECAP_CHARS, key, RECAP_TURNS, conversation.epoch),
    )
    exchanges = tuple(Exchange(*row) for row in history)
    return Memory(conversation, agent_sessions(db, key), tuple(g[0] for g in grants), exchanges)


def save(db: Sql, key: str, session: AgentSession) -> None:
    context = session.context or ContextFill(0)
    db.execute(
        "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)",
        (key, session.backend, session.id, session.seen, context.tokens, context.limit),
    )


def drop(db: Sql, key: str, backend: str) -> None:
    db.execute("DELETE FROM sessions WHERE conversation = ? AND backend = ?", (key, backend))


def grant(db: Sql, key: str, covers: str, by: str) -> None:
    db.execute("INSERT OR IGNORE INTO grants VALUES (?, ?, ?)", (key, covers, by))


def leave_host(db: Sql, key: str) -> None:
    """Sessions stay with their host. The history moves on, as a recap."""
    db.execute("DELETE FROM sessions WHERE conversation = ?", (key,))
    update(db, key, {"host": ""})


def forget(db: Sql, key: str) -> None:
    db.execute("DELETE FROM sessions WHERE conversation = ?", (key,))
    db.execute("DELETE FROM grants WHERE conversation = ?", (key,))
    db.execute("UPDATE conversations SET epoch = epoch + 1 WHERE key = ?", (key,))


class SessionManager:
    """The map from chat channels to agent sessions."""

    def __init__(self, database: Database, scope: str = "channel") -> None:
        self._database = database
        self._by_thread = scope == "thread"

    @classmethod
    async def open(cls, path: Path | str, scope: Literal["channel", "thread"] = "channel") -> Self:
        database = Database(Path(path))
        await database
        return cls(database, scope)

    async def close(self) -> None:
        await self._database.close()

    async def conversation(self, platform: str, channel: str, thread: str = "") -> str:
        """The key that the other methods take."""
        place = Place(platform, channel, thread)
        return (await self._database.read(home, place, self._by_thread)).key

    async def get(self, conversation: str, backend: str) -> str | None:
        known = await self._database.read(agent_sessions, conversation)
        return next((session.id for session in known if session.backend == backend), None)

    async def set(self, conversation: str, backend: str, session_id: str) -> None:
        await self._database.write(save, conversation, AgentSession(backend, session_id))

    async def clear(self, conversation: str) -> None:
        """Forget its sessions, its recap, and what was allowed for it."""
        await self._database.write(forget, conversation)
