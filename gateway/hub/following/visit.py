"""A visit: one look at a pull request on its forge."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from gateway.forge.interface import Forge, PullRequest
from gateway.hub.context import HubContext
from gateway.hub.following.pace import Pace
from gateway.store import marks
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Visit:
    context: HubContext
    forge: Forge
    pace: Pace
    follow: Follow  # as it was stored when the visit began
    pull: PullRequest

    async def ask(self, method: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls a method of `forge`, at the server's pace."""
        return await self.pace.ask(self.forge, method, *args, **kwargs)

    async def unheard(self, by_key: dict[str, T]) -> dict[str, T]:
        """Those of these events that the thread has not been told of yet."""

        def select(db: Sql) -> dict[str, T]:
            return {
                key: each
                for key, each in by_key.items()
                if not marks.exists(db, mark_for(self.follow, key))
            }

        return await self.context.db.read(select) if by_key else {}


def mark_for(follow: Follow, key: str) -> str:
    return f"pull:{follow.id}:{key}"
