"""Marks for things that happen once, such as a warning about a budget."""

from __future__ import annotations

from gateway.store.sql import Sql


def add(db: Sql, name: str, made_by: str = "") -> bool:
    """True the first time."""
    added = db.insert("marks", {"name": name, "made_by": made_by}, "ON CONFLICT DO NOTHING")
    return added.rowcount > 0


def exists(db: Sql, name: str) -> bool:
    return db.first("SELECT 1 FROM marks WHERE name = ?", (name,)) is not None
