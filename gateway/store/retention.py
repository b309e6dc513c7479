"""Forgetting what is old. Ids, tool calls and costs stay, for deduplication and the audit.

Each public function is one short transaction, and returns True if there may be more to prune.
"""

from __future__ import annotations

from gateway.store import card_posts, pull_requests
from gateway.store.sql import Sql
from gateway.store.turns import IS_OPEN

BATCH = 200

# Conversations that come and go: threads, and those of `ask` that were given no name. Channels,
# DMs and named terminals are few, and people expect the agent to remember them.
_IS_SHORT_LIVED = f"(key GLOB '*:*:*' OR key GLOB 'terminal:ask-{'[0-9a-f]' * 12}')"
# A conversation's row can go only if it holds nothing that is still needed: that the bot listens
# there without a mention, a choice or a limit, or where its files are.
_HOLDS_NOTHING = (
    "NOT opened AND backend = '' AND model = '' AND access = '' AND scope = '[]'"
    " AND host = '' AND branch = '' AND repository = '' AND forge_branch = ''"
)


def prune_turns(db: Sql, before: int) -> bool:
    """Remove the text of old turns, with their passages and cards."""
    rows = db.execute(
        "SELECT id FROM turns WHERE message != '' AND finished_at BETWEEN 1 AND ? LIMIT ?",
        (before, BATCH),
    ).fetchall()
    for row in rows:
        _prune_turn(db, row["id"])
    return len(rows) == BATCH


def forget_idle_threads(db: Sql, before: int) -> bool:
    """Catch-up stops reading these threads, until someone writes in one again."""
    deleted = db.execute(
        "DELETE FROM places WHERE (platform, channel, thread) IN ("
        " SELECT platform, channel, thread FROM places"
        " WHERE thread != '' AND active_at < ? LIMIT ?)",
        (before, BATCH),
    )
    return deleted.rowcount == BATCH


def prune_marks(db: Sql, before: int) -> bool:
    deleted = db.execute(
        "DELETE FROM marks WHERE name IN (SELECT name FROM marks WHERE made_at < ? LIMIT ?)",
        (before, BATCH),
    )
    return deleted.rowcount == BATCH


def prune_blockers(db: Sql, before: int) -> bool:
    """Old blockers go, since they hold reviewers' words and the logs of checks."""
    deleted = db.execute(
        "DELETE FROM blockers WHERE id IN (SELECT id FROM blockers WHERE at < ? LIMIT ?)",
        (before, BATCH),
    )
    return deleted.rowcount == BATCH


def prune_follows(db: Sql, before: int) -> bool:
    """Stop following old pull requests that no visit has ended, as under PR_FOLLOW=off."""
    query = "SELECT pull_request FROM follows WHERE pushed_at < ? LIMIT ?"
    rows = db.execute(query, (before, BATCH)).fetchall()
    for (pull_id,) in rows:
        pull_requests.end(db, pull_id)
    return len(rows) == BATCH


def prune_idle_conversations(db: Sql, before: int) -> bool:
    """Each is looked at once. The end of its next turn sets `idle_since` again."""
    rows = db.execute(
        "SELECT key FROM conversations WHERE idle_since > 0 AND idle_since < ? LIMIT ?",
        (before, BATCH),
    ).fetchall()
    for (key,) in rows:
        db.execute("UPDATE conversations SET idle_since = 0 WHERE key = ?", (key,))
        if not db.first(f"SELECT 1 FROM turns WHERE conversation = ? AND {IS_OPEN}", (key,)):
            _prune_conversation(db, key)
    return len(rows) == BATCH


def _prune_conversation(db: Sql, key: str) -> None:
    db.execute("DELETE FROM grants WHERE conversation = ?", (key,))
    # A session that someone has in a terminal may be in use, though no turn shows it.
    query = f"SELECT 1 FROM conversations WHERE key = ? AND {_IS_SHORT_LIVED} AND held_by = ''"
    if db.first(query, (key,)):
        db.execute("DELETE FROM sessions WHERE conversation = ?", (key,))
        db.execute(f"DELETE FROM conversations WHERE key = ? AND {_HOLDS_NOTHING}", (key,))


def _prune_turn(db: Sql, turn_id: int) -> None:
    db.execute(
        "UPDATE turns SET message = '', text = '', request = '', answer = NULL,"
        " other_answer = '', tickets = '[]', quotes = '[]', heading = '', state = 'done'"
        " WHERE id = ?",
        (turn_id,),
    )
    db.execute(
        "UPDATE tool_calls SET call = json_set(call, '$.detail', '', '$.reason', '')"
        " WHERE turn = ?",
        (turn_id,),
    )
    db.execute(
        "DELETE FROM outbox WHERE action = 'post' AND message_id IS NOT NULL"
        " AND key IN (SELECT id FROM approvals WHERE turn = ?)",
        (turn_id,),
    )
    db.execute("DELETE FROM passages WHERE turn = ?", (turn_id,))
    db.execute("DELETE FROM failed_runs WHERE turn = ?", (turn_id,))
    card_posts.prune(db, turn_id)
    db.execute("DELETE FROM approvals WHERE turn = ?", (turn_id,))
