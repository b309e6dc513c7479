"""Which runs may start now without holding up people. The others stay due."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.clock import MINUTE
from gateway.hub.context import HubContext
from gateway.model.chat import Place
from gateway.model.schedule import ScheduleKind
from gateway.store import schedule_runs
from gateway.store.schedule_runs import Due
from gateway.store.sql import Sql

_MOST_UNSENT_POSTS = 3  # in one channel, where people's answers wait for the same rate limit
_STUCK_POST = 5 * MINUTE  # one that has waited so long holds back no schedule


@dataclass(frozen=True)
class Room:
    busy_platforms: set[str]  # their tasks have all the agents that they may have
    crowded_channels: set[Place]

    def takes(self, due: Due) -> bool:
        if due.kind is ScheduleKind.TASK and due.channel.platform in self.busy_platforms:
            return False
        return due.channel not in self.crowded_channels


def room_for_runs(db: Sql, context: HubContext) -> Room:
    """Tasks get half of the agents. Each platform has its own share, so that it fails alone."""
    share = max(1, context.runner.slots // (2 * len(context.platforms)))
    at_work = schedule_runs.tasks_at_work(db)
    unsent = schedule_runs.unsent_posts(db, since=db.now() - _STUCK_POST)
    return Room(
        busy_platforms={platform for platform, count in at_work.items() if count >= share},
        crowded_channels={place for place, count in unsent.items() if count >= _MOST_UNSENT_POSTS},
    )
