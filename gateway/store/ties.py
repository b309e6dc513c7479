"""Which conversation works on a pull request, and whether that is still open."""

from __future__ import annotations

from gateway.model.forge import PullRequestLink
from gateway.model.turn import Turn
from gateway.store import pull_requests, turns
from gateway.store.sql import Sql, to_json
from gateway.store.turns import IS_OPEN


def ending_of(db: Sql, link: PullRequestLink | None) -> str:
    """As last seen: `merged`, `closed`, or empty if neither."""
    if not link:
        return ""
    query = "SELECT state FROM pull_requests WHERE url = ? ORDER BY id DESC LIMIT 1"
    row = db.first(query, (link.url,))
    return row["state"] if row and row["state"] != "open" else ""


def turn_of_holder(db: Sql, link: PullRequestLink, except_in: str) -> Turn | None:
    """A turn of another conversation that follows it, or is at work on it."""
    if follow := pull_requests.find(db, link):
        publishing = pull_requests.publishing_turn(db, follow)
        if publishing.conversation != except_in:
            return publishing
    at_work = db.first(
        "SELECT turns.* FROM turns INDEXED BY open_turns JOIN conversations ON key = conversation"
        f" WHERE {IS_OPEN} AND pull_request = ? AND key != ?",
        (to_json(link), except_in),
    )
    return turns.from_row(at_work) if at_work else None
