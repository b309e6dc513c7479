"""The daemon's map from chat channels to agent sessions, for programs that run agents."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, Self

from gateway.model.chat import Place
from gateway.model.runner import AgentSession
from gateway.store import conversations
from gateway.store.database import Database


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
        return await self._database.read(conversations.key_for, place, self._by_thread)

    async def get(self, conversation: str, backend: str) -> str | None:
        sessions = await self._database.read(conversations.sessions, conversation)
        return sessions[backend].id if backend in sessions else None

    async def set(self, conversation: str, backend: str, session_id: str) -> None:
        session = AgentSession(backend, session_id)
        await self._database.write(conversations.save_session, conversation, session)

    async def clear(self, conversation: str) -> None:
        """Forget its sessions, its recap, and what was allowed for it."""
        await self._database.write(conversations.forget, conversation)
