"""Which spooled files are still needed, by this hub or by another on the same database."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.store import outbox
from gateway.store.sql import Sql


@dataclass(frozen=True)
class InUse:
    runs: list[str]  # the ids of those under way
    files: list[str]  # the `File.path`s that are still to be sent


def in_use(db: Sql) -> InUse:
    """A run ends and its posts are stored in one transaction, so no needed file is missed."""
    running = db.execute("SELECT run_id FROM turns WHERE state = 'running'")
    return InUse([row["run_id"] for row in running], outbox.spooled_paths(db))
