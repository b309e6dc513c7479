"""What is still to be posted, edited or deleted, in order within each lane."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from gateway.model.chat import Place, Post
from gateway.store.database import Sql, from_json, new_id, to_json


@dataclass(frozen=True)
class Delivery:
    lane: str
    place: Place
    post: Post
    key: str = field(default_factory=new_id)
    keep: bool = False
    action: Literal["post", "edit", "delete"] = "post"
    id: int = 0
    created_at: int = 0


def add(db: Sql, owner: str, deliveries: Iterable[Delivery]) -> None:
    for item in deliveries:
        place, post, file = item.place, item.post, item.post.file
        stored = asdict(post)
        if file:
            stored["file"]["data"] = ""  # it has a column of its own
        db.execute(
            "INSERT INTO outbox VALUES (NULL, ?, ?, ?, 'post', ?, ?, ?, ?, ?, ?, NULL, ?)",
            (
                *(item.key, owner, item.lane, place.platform, place.channel, place.thread),
                *(to_json(stored), file and file.data, item.keep, db.now()),
            ),
        )


def _amend(db: Sql, key: str, action: str, footer: str) -> None:
    db.execute(
        "INSERT INTO outbox SELECT NULL, key, owner, lane, ?, platform, channel, thread,"
        " json_set(post, '$.footer', ?, '$.buttons', json('[]')), NULL, 0, NULL, ?"
        " FROM outbox WHERE key = ? AND action = 'post'",
        (action, footer, db.now(), key),
    )


def close_card(db: Sql, key: str, footer: str) -> None:
    """Put a last word in place of a kept post's buttons."""
    _amend(db, key, "edit", footer)


def remove(db: Sql, key: str) -> None:
    _amend(db, key, "delete", "")


def head(db: Sql, owner: str, lane: str) -> Delivery | None:
    row = db.execute(
        "SELECT * FROM outbox WHERE owner = ? AND lane = ? AND message_id IS NULL"
        " ORDER BY id LIMIT 1",
        (owner, lane),
    ).fetchone()
    if not row:
        return None
    post = from_json(Post, row["post"])
    if post.file:
        post = replace(post, file=replace(post.file, data=row["file"] or b""))
    place = Place(row["platform"], row["channel"], row["thread"])
    return Delivery(
        lane, place, post, row["key"], row["keep"], row["action"], row["id"], row["created_at"]
    )


def posted_as(db: Sql, key: str) -> str | None:
    query = "SELECT message_id FROM outbox WHERE key = ? AND action = 'post'"
    row = db.execute(query, (key,)).fetchone()
    return row[0] if row else None


def settle(db: Sql, item: Delivery, message_id: str | None) -> None:
    """It was delivered, or never can be."""
    if item.keep and message_id:
        db.execute("UPDATE outbox SET message_id = ? WHERE id = ?", (message_id, item.id))
        return
    db.execute("DELETE FROM outbox WHERE id = ?", (item.id,))
    if item.action == "delete":
        db.execute("DELETE FROM outbox WHERE key = ? AND action = 'post'", (item.key,))


def substitute(db: Sql, owner: str, item: Delivery, others: Iterable[Delivery]) -> None:
    settle(db, item, None)
    add(db, owner, others)


def lanes(db: Sql, owner: str) -> list[tuple[str, str]]:
    """Each (platform, lane) with something to do."""
    query = "SELECT DISTINCT platform, lane FROM outbox WHERE owner = ? AND message_id IS NULL"
    return [(platform, lane) for platform, lane in db.execute(query, (owner,))]


def backlog(db: Sql) -> int:
    return int(db.execute("SELECT count(*) FROM outbox WHERE message_id IS NULL").fetchone()[0])
