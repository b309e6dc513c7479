"""Groups the recurrences of one problem into an episode, so that operators hear of it once."""

from __future__ import annotations

from gateway.clock import HOUR
from gateway.store.sql import Sql

CALM = HOUR  # a problem that returns within this time continues its episode


def record_occurrence(db: Sql, name: str) -> int:
    """The problem has occurred. Returns how often it has in this episode, counting from 1."""
    query = "DELETE FROM episodes WHERE ended_at BETWEEN 1 AND ?"
    db.execute(query, (db.now() - CALM,))
    counted = db.insert(
        "episodes",
        {"name": name, "flare_ups": 1, "ended_at": 0},
        "ON CONFLICT DO UPDATE SET flare_ups = flare_ups + 1, ended_at = 0 RETURNING flare_ups",
    ).fetchall()
    return int(counted[0]["flare_ups"])


def record_recovery(db: Sql, name: str) -> None:
    db.execute("UPDATE episodes SET ended_at = ? WHERE name = ? AND ended_at = 0", (db.now(), name))
