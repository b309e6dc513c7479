"""What every part of the hub works with."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.clock import Clock
from gateway.forge.forges import Forges
from gateway.hub.metrics import Counters
from gateway.hub.troubles import Troubles
from gateway.masking import Masker
from gateway.model.chat import Place
from gateway.model.observer import TurnObserver
from gateway.model.platform import ChatPlatform
from gateway.model.runner import Runner
from gateway.settings import Settings
from gateway.spool import Spool
from gateway.store.database import Database


@dataclass(frozen=True, kw_only=True)
class HubContext:
    settings: Settings
    db: Database
    runner: Runner
    platforms: Mapping[str, ChatPlatform]
    forges: Forges
    masker: Masker
    tasks: asyncio.TaskGroup  # an error in any of its tasks ends the hub
    owner: str  # empty for the daemon; a hub serves only turns with the same `Turn.owner`
    observer: TurnObserver
    troubles: Troubles
    counters: Counters = field(default_factory=Counters)
    # Whoever adds or resumes a schedule, or asks for a run, sets it once that is stored.
    schedules_changed: asyncio.Event = field(default_factory=asyncio.Event)
    # Set once an answer is stored whose agent has left a command running.
    task_stored: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def clock(self) -> Clock:
        return self.db.clock

    @property
    def spool(self) -> Spool:
        return Spool(self.settings.data_dir)

    @property
    def is_daemon(self) -> bool:
        """False for the hub of a terminal, which may run beside the daemon."""
        return not self.owner

    def channel_named(self, channel_id: str) -> Place | None:
        """The place that the settings mean. None if its platform has no token."""
        for name, platform in self.platforms.items():
            if platform.could_have_channel(channel_id):
                return Place(name, channel_id)
        return None

    def platform_of(self, place: Place) -> ChatPlatform:
        return self.platforms[place.platform]
