"""Episodes: the spans in which one thing is wrong, however often it comes and goes."""

from __future__ import annotations

from gateway.clock import HOUR
from gateway.store.sql import Sql

CALM = HOUR  # what comes back sooner than this belongs to the same episode


def record_occurrence(db: Sql, name: str) -> int:
    """The thing is wrong now. Returns how often that was said in this episode, from 1."""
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
