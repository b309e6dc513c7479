"""The pull requests that conversations have worked on, and the following of the open ones.

A row of `pull_requests` is kept for good, for `threadhand usage`. One of `follows` goes when the
following ends.
"""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass, replace

from gateway.clock import DAY, SECOND
from gateway.model.forge import PullRequestLink
from gateway.model.publishing import Published
from gateway.model.turn import Turn
from gateway.store import marks, turns
from gateway.store.sql import Sql, from_json, to_json

FOLLOWED_DAYS = 14  # after our latest push
_MOST_REPLACED_HEADS = 5


@dataclass(frozen=True, kw_only=True)
class Follow:
    """A pull request that is being followed."""

    id: int
    link: PullRequestLink
    turn_id: int  # of the turn that published it, whose thread and requester hear of it
    heeds_from: int  # comments from before this time are ignored
    pushed_at: int  # our latest push, or when following began
    pushed_commit: str
    approved_at: int  # when a person last approved a push
    covered_fixes: int  # how many fixes that approval lets the agent push unasked
    head: str
    replaced_heads: tuple[str, ...]  # heads that we pushed over, which the forge may still show
    revision: str  # the `PullRequest.revision` at which all comments had been dealt with
    changed_at: int  # when something last happened on it

    @property
    def expires_at(self) -> int:
        return self.pushed_at + FOLLOWED_DAYS * DAY


def begin(db: Sql, turn: Turn, link: PullRequestLink, head: str, *, opened_by_us: bool) -> Follow:
    """Start to follow it for this turn's conversation, unless that follows it already."""
    record = {
        "url": link.url,
        "conversation": turn.conversation,
        "repository": turn.repository,
        "opened_by_us": opened_by_us,
        "state": "open",
        "first_pushed_at": db.now(),
        "last_pushed_at": db.now(),
    }
    db.insert("pull_requests", record, "ON CONFLICT DO NOTHING")
    (pull_id,) = db.execute("SELECT id FROM pull_requests WHERE url = ?", (link.url,)).fetchone()

    marks.add(db, _followed_mark(link, turn.conversation))
    known = get(db, pull_id)
    if known and publishing_turn(db, known).conversation == turn.conversation:
        return known
    end(db, pull_id)
    row = {
        "pull_request": pull_id,
        "link": to_json(link),
        "turn": turn.id,
        "heeds_from": turn.requested_at - SECOND,  # a forge's times have no fractions
        "pushed_at": db.now(),
        "head": head,
        "changed_at": db.now(),
    }
    return _from_row(db.insert("follows", row, "RETURNING *").fetchall()[0])


def record_push(db: Sql, follow: Follow, turn: Turn, published: Published) -> None:
    earlier = [head for head in (*follow.replaced_heads, follow.head) if head != published.commit]
    db.execute(
        "UPDATE follows SET pushed_commit = :commit, head = :commit, replaced_heads = :replaced,"
        " pushed_at = :now, changed_at = :now WHERE pull_request = :id",
        {
            "id": follow.id,
            "commit": published.commit,
            "replaced": to_json(earlier[-_MOST_REPLACED_HEADS:]),
            "now": db.now(),
        },
    )
    db.execute("UPDATE pull_requests SET last_pushed_at = ? WHERE id = ?", (db.now(), follow.id))
    if published.is_new:  # every comment is news, whatever the forge's clock says
        db.execute("UPDATE follows SET heeds_from = 0 WHERE pull_request = ?", (follow.id,))
    if published.was_approved:
        db.execute(
            "UPDATE follows SET turn = ?, approved_at = ?, covered_fixes = ?"
            " WHERE pull_request = ?",
            (turn.id, db.now(), published.covered_fixes, follow.id),
        )


def record_head(db: Sql, follow: Follow, head: str) -> Follow:
    """Store the head that the forge shows, which by now includes our own pushes."""
    if head != follow.head or follow.replaced_heads:
        db.execute(
            "UPDATE follows SET head = ?, replaced_heads = '[]', changed_at = ?"
            " WHERE pull_request = ?",
            (head, db.now(), follow.id),
        )
    return replace(follow, head=head, replaced_heads=())


def record_revision(db: Sql, follow: Follow, revision: str) -> None:
    if revision != follow.revision:
        query = "UPDATE follows SET revision = ? WHERE pull_request = ?"
        db.execute(query, (revision, follow.id))


def record_news(db: Sql, follow: Follow) -> None:
    db.execute("UPDATE follows SET changed_at = ? WHERE pull_request = ?", (db.now(), follow.id))


def record_state(db: Sql, follow: Follow, state: str) -> None:
    """`state` is open, merged or closed."""
    db.execute(
        "UPDATE pull_requests SET state = :state, ended_at = :at"
        " WHERE id = :id AND state != :state",
        {"id": follow.id, "state": state, "at": 0 if state == "open" else db.now()},
    )


def end(db: Sql, pull_id: int) -> None:
    db.execute("DELETE FROM blockers WHERE pull_request = ?", (pull_id,))
    db.execute("DELETE FROM follows WHERE pull_request = ?", (pull_id,))


def get(db: Sql, pull_id: int) -> Follow | None:
    row = db.first("SELECT * FROM follows WHERE pull_request = ?", (pull_id,))
    return _from_row(row) if row else None


def find(db: Sql, link: PullRequestLink) -> Follow | None:
    row = db.first("SELECT id FROM pull_requests WHERE url = ?", (link.url,))
    return get(db, row["id"]) if row else None


def was_followed_by(db: Sql, link: PullRequestLink, conversation: str) -> bool:
    """Whether this conversation has ever followed it.

    That is known for good of the first one to do so. Later ones are forgotten with their marks.
    """
    query = "SELECT 1 FROM pull_requests WHERE url = ? AND conversation = ?"
    was_first = db.first(query, (link.url, conversation)) is not None
    return was_first or marks.exists(db, _followed_mark(link, conversation))


def followed(db: Sql) -> list[Follow]:
    return [_from_row(row) for row in db.execute("SELECT * FROM follows")]


def followed_count(db: Sql) -> int:
    return int(db.execute("SELECT count(*) FROM follows").fetchone()[0])


def publishing_turn(db: Sql, follow: Follow) -> Turn:
    """The turn that published it. Its request time is set to now, so today's limits apply.

    It has no message, since pruning may have removed that.
    """
    # Of two columns with one name, a row gives the first.
    query = "SELECT 'null' AS message, * FROM turns WHERE id = ?"
    turn = turns.from_row(db.execute(query, (follow.turn_id,)).fetchone())
    return replace(turn, requested_at=db.now())


def ending_of(db: Sql, link: PullRequestLink | None) -> str:
    """As last seen: `merged`, `closed`, or empty if neither."""
    if not link:
        return ""
    query = "SELECT state FROM pull_requests WHERE url = ? ORDER BY id DESC LIMIT 1"
    row = db.first(query, (link.url,))
    return row["state"] if row and row["state"] != "open" else ""


def turn_of_other_conversation(db: Sql, link: PullRequestLink, except_in: str) -> Turn | None:
    """A turn of another conversation that follows this pull request, or is working on it."""
    if follow := find(db, link):
        publishing = publishing_turn(db, follow)
        if publishing.conversation != except_in:
            return publishing
    at_work = db.first(
        "SELECT turns.* FROM turns INDEXED BY open_turns JOIN conversations ON key = conversation"
        f" WHERE {turns.IS_OPEN} AND pull_request = ? AND key != ?",
        (to_json(link), except_in),
    )
    return turns.from_row(at_work) if at_work else None


def _followed_mark(link: PullRequestLink, conversation: str) -> str:
    return f"followed:{link.url}:{conversation}"


def _from_row(row: sqlite3.Row) -> Follow:
    return Follow(
        id=row["pull_request"],
        link=from_json(PullRequestLink, row["link"]),
        turn_id=row["turn"],
        heeds_from=row["heeds_from"],
        pushed_at=row["pushed_at"],
        pushed_commit=row["pushed_commit"],
        approved_at=row["approved_at"],
        covered_fixes=row["covered_fixes"],
        head=row["head"],
        replaced_heads=from_json(tuple[str, ...], row["replaced_heads"]),
        revision=row["revision"],
        changed_at=row["changed_at"],
    )
