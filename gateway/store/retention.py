"""Forgetting old text. Ids, tool calls and costs stay, for deduplication and the audit."""

from __future__ import annotations

from gateway.store.sql import Sql

BATCH = 200


def prune_some(db: Sql, before: int) -> bool:
    """One short transaction. True if there may be more to prune."""
    rows = db.execute(
        "SELECT id FROM turns WHERE message != '' AND finished_at BETWEEN 1 AND ? LIMIT ?",
        (before, BATCH),
    ).fetchall()
    for row in rows:
        _prune_turn(db, row["id"])
    return len(rows) == BATCH


def forget_idle_threads(db: Sql, before: int) -> None:
    """Catch-up stops sweeping them. It finds one again when someone writes there."""
    db.execute("DELETE FROM places WHERE thread != '' AND active_at < ?", (before,))


def _prune_turn(db: Sql, turn_id: int) -> None:
    db.execute(
        "UPDATE turns SET message = '', text = '', request = '', answer = NULL,"
        " tickets = '[]', state = 'done' WHERE id = ?",
        (turn_id,),
    )
    db.execute(
        "UPDATE tool_calls SET call = json_set(call, '$.detail', '') WHERE turn = ?", (turn_id,)
    )
    db.execute(
        "DELETE FROM outbox WHERE action = 'post' AND message_id IS NOT NULL"
        " AND key IN (SELECT id FROM approvals WHERE turn = ?)",
        (turn_id,),
    )
    db.execute("DELETE FROM approvals WHERE turn = ?", (turn_id,))
