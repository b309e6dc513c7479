"""Marks for things that happen once, such as a warning about a budget.

A mark is pruned after some months, and the thing may then happen again.
"""

from __future__ import annotations

from gateway.store.sql import Sql


def add(db: Sql, name: str, made_by: str = "") -> bool:
    """True the first time."""
    row = {"name": name, "made_by": made_by, "made_at": db.now()}
    return db.insert("marks", row, "ON CONFLICT DO NOTHING").rowcount > 0


def exists(db: Sql, name: str) -> bool:
    return db.first("SELECT 1 FROM marks WHERE name = ?", (name,)) is not None
