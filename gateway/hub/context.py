"""What every part of the hub works with."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from gateway.clock import Clock
from gateway.masking import Masker
from gateway.model.chat import ChatPlatform, Place
from gateway.model.runner import Outcome, Progress, Runner
from gateway.settings import Settings
from gateway.store.database import Database


class Console(Protocol):
    """A terminal, which follows its turns directly and whose user has every right."""

    owner: str

    def progress(self, place: Place, progress: Progress) -> None: ...

    def ended(self, message_id: str, result: str, outcome: Outcome | None) -> None: ...


@dataclass(frozen=True, kw_only=True)
class HubContext:
    settings: Settings
    db: Database
    runner: Runner
    platforms: Mapping[str, ChatPlatform]
    masker: Masker
    tasks: asyncio.TaskGroup
    console: Console | None = None
    counts: Counter[str] = field(default_factory=Counter)  # for metrics

    @property
    def clock(self) -> Clock:
        return self.db.clock

    @property
    def owner(self) -> str:
        return self.console.owner if self.console else ""
