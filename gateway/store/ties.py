"""Which conversation works on a pull request, and whether that is still open."""

from __future__ import annotations

from gateway.model.forge import PullRequestLink
from gateway.store import pull_requests
from gateway.store.sql import Sql, to_json
from gateway.store.turns import IS_OPEN


def ending_of(db: Sql, link: PullRequestLink | None) -> str:
    """As last seen: `merged`, `closed`, or empty if neither."""
    if not link:
        return ""
    query = "SELECT state FROM pull_requests WHERE url = ? ORDER BY id DESC LIMIT 1"
    row = db.first(query, (link.url,))
    return row["state"] if row and row["state"] != "open" else ""


def is_taken(db: Sql, link: PullRequestLink, except_by: str) -> bool:
    """Another conversation follows it, or is at work on it."""
    if pull_requests.conversation_that_follows(db, link) not in (None, except_by):
        return True
    at_work = db.first(
        "SELECT 1 FROM turns INDEXED BY open_turns JOIN conversations ON key = conversation"
        f" WHERE {IS_OPEN} AND pull_request = ? AND key != ?",
        (to_json(link), except_by),
    )
    return at_work is not None
