"""Forgetting old text. Ids, tool calls and costs stay, for deduplication and the audit."""

from __future__ import annotations

from gateway.store import turns
from gateway.store.database import Sql
from gateway.store.locks import is_alive

BATCH = 200


def prune_some(db: Sql, before: int) -> bool:
    """One short transaction. True if there may be more."""
    rows = db.execute(
        "SELECT id FROM turns WHERE message != '' AND finished_at BETWEEN 1 AND ? LIMIT ?",
        (before, BATCH),
    ).fetchall()
    for (turn,) in rows:
        db.execute(
            "UPDATE turns SET message = '', text = '', request = '', answer = NULL,"
            " tickets = '[]', state = 'done' WHERE id = ?",
            (turn,),
        )
        db.execute(
            "UPDATE tool_calls SET call = json_set(call, '$.detail', '') WHERE turn = ?", (turn,)
        )
        db.execute(
            "DELETE FROM outbox WHERE action = 'post' AND message_id IS NOT NULL"
            " AND key IN (SELECT id FROM approvals WHERE turn = ?)",
            (turn,),
        )
        db.execute("DELETE FROM approvals WHERE turn = ?", (turn,))
    return len(rows) == BATCH


def forget_idle_threads(db: Sql, before: int) -> None:
    """They are then found like any unknown thread, and cost no sweep until they stir."""
    db.execute("DELETE FROM places WHERE thread != '' AND active_at < ?", (before,))


def abandon_dead_terminals(db: Sql) -> None:
    owners = db.execute(
        f"SELECT owner FROM turns INDEXED BY open_turns WHERE {turns.OPEN} AND owner != ''"
        " UNION SELECT owner FROM outbox WHERE message_id IS NULL AND owner != ''"
    )
    for (owner,) in owners.fetchall():
        if not is_alive(owner):
            turns.abandon(db, owner)
