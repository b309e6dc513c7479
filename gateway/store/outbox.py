"""What is still to be posted, edited or deleted.

Deliveries with the same queue key go out in order, and queues do not wait for each other. The
key is stored in the `lane` column. Adding to a queue wakes the hub's `Outbox` after the commit.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gateway.model.chat import Place, Post
from gateway.model.chat_errors import Detour
from gateway.store.sql import Sql, fields_of, from_json, new_id, to_json


class Operation(StrEnum):
    POST = "post"
    EDIT = "edit"
    DELETE = "delete"


@dataclass(frozen=True, kw_only=True)
class Route:
    """What a turn's post needs in order to go elsewhere, if its place takes none."""

    turn_id: int
    requester: str
    message_id: str  # that of the request, under which a thread could open
    takes_words: bool = False  # it is part of a card that a message can answer
    detour: Detour | None = None  # the one that it has taken last
    is_preface: bool = False  # it only says why the posts behind it are where they are


@dataclass(frozen=True)
class Delivery:
    queue_key: str
    place: Place
    post: Post
    key: str = field(default_factory=new_id)  # an edit or a deletion has that of its post
    keep: bool = False  # the row stays after delivery, so that the post can be changed
    operation: Operation = Operation.POST
    id: int = 0  # 0 until it is stored
    created_at: int = 0  # 0 until it is stored
    route: Route | None = None  # without one it takes no detour

    @property
    def holds_up_place(self) -> bool:
        """It is in the queue of the place's answers, unlike a status message."""
        return self.queue_key == self.place.key

    @property
    def is_worth_keeping(self) -> bool:
        """Whether its loss matters. That of a status message or a detour's preface does not."""
        return self.holds_up_place and not (self.route and self.route.is_preface)


def add(db: Sql, owner: str, deliveries: Iterable[Delivery]) -> None:
    for delivery in deliveries:
        _insert(db, owner, delivery)
        db.outbox_queues_to_wake.append(delivery.queue_key)


def hold_deletion(db: Sql, owner: str, deletion: Delivery) -> None:
    """Store the deletion of a post that the caller is about to send itself.

    The outbox is not woken, so the deletion waits for the caller, or for a restart.
    """
    _insert(db, owner, deletion)


def add_as_posted(db: Sql, owner: str, deletion: Delivery, message_id: str) -> None:
    """Record that the post of a `hold_deletion` is now in chat."""
    _insert(db, owner, replace(deletion, operation=Operation.POST, keep=True), message_id)


def _insert(db: Sql, owner: str, delivery: Delivery, message_id: str | None = None) -> None:
    post = fields_of(delivery.post)
    file = delivery.post.file
    if file:  # its bytes have a column of their own, unless they are spooled
        post["file"] = fields_of(file) | {"data": ""}
    row = {
        "key": delivery.key,
        "owner": owner,
        "lane": delivery.queue_key,
        "action": delivery.operation,
        "platform": delivery.place.platform,
        "channel": delivery.place.channel,
        "thread": delivery.place.thread,
        "post": to_json(post),
        "file": file.data if file and not file.path else None,
        "keep": delivery.keep,
        "message_id": message_id,
        "created_at": db.now(),
        "route": to_json(delivery.route) if delivery.route else "",
    }
    db.insert("outbox", row)


def close_card(db: Sql, key: str, footer: str) -> None:
    """Replace the buttons of a kept post with a footer."""
    _add_change(db, key, Operation.EDIT, footer)


def delete_post(db: Sql, key: str) -> None:
    """Take a kept post out of the chat."""
    _add_change(db, key, Operation.DELETE, "")


def _add_change(db: Sql, key: str, operation: Operation, footer: str) -> None:
    added = db.first(
        "INSERT INTO outbox"
        " (key, owner, lane, platform, channel, thread, action, keep, created_at, post)"
        " SELECT key, owner, lane, platform, channel, thread, :action, 0, :now,"
        " json_set(post, '$.footer', :footer, '$.buttons', json('[]'))"
        " FROM outbox WHERE key = :key AND action = 'post' RETURNING lane",
        {"key": key, "action": operation, "footer": footer, "now": db.now()},
    )
    if added:
        db.outbox_queues_to_wake.append(added["lane"])


def next_in(db: Sql, owner: str, queue_key: str) -> Delivery | None:
    row = db.first(
        "SELECT * FROM outbox WHERE owner = ? AND lane = ? AND message_id IS NULL"
        " ORDER BY id LIMIT 1",
        (owner, queue_key),
    )
    return _from_row(row) if row else None


def all_in(db: Sql, owner: str, queue_key: str) -> list[Delivery]:
    rows = db.execute(
        "SELECT * FROM outbox WHERE owner = ? AND lane = ? AND message_id IS NULL ORDER BY id",
        (owner, queue_key),
    )
    return [_from_row(row) for row in rows]


def end_of_card(db: Sql, owner: str, part: Delivery) -> Delivery | None:
    """The post with the buttons, if this is an earlier part of a card.

    A card's parts are stored together. Only the first notifies, and only the last is kept.
    """
    for row in _rows_behind(db, owner, part):
        later = _from_row(row)
        if later.post.notify or later.operation is not Operation.POST:
            return None
        if later.keep:
            return later
    return None


def changes_of(db: Sql, owner: str, delivery: Delivery) -> list[Delivery]:
    """The edits and the deletion that wait for this post to go out."""
    rows = _rows_behind(db, owner, delivery)
    return [_from_row(row) for row in rows if row["key"] == delivery.key]


def awaits_deletion(db: Sql, owner: str, delivery: Delivery) -> bool:
    return any(change.operation is Operation.DELETE for change in changes_of(db, owner, delivery))


def _rows_behind(db: Sql, owner: str, delivery: Delivery) -> list[sqlite3.Row]:
    return db.execute(
        "SELECT * FROM outbox WHERE owner = ? AND lane = ? AND message_id IS NULL AND id > ?"
        " ORDER BY id",
        (owner, delivery.queue_key, delivery.id),
    ).fetchall()


def _from_row(row: sqlite3.Row) -> Delivery:
    post = from_json(Post, row["post"])
    if post.file:
        post = replace(post, file=replace(post.file, data=row["file"] or b""))
    return Delivery(
        queue_key=row["lane"],
        place=Place(row["platform"], row["channel"], row["thread"]),
        post=post,
        key=row["key"],
        keep=bool(row["keep"]),
        operation=Operation(row["action"]),
        id=row["id"],
        created_at=row["created_at"],
        route=from_json(Route, row["route"]) if row["route"] else None,
    )


def message_id_of(db: Sql, key: str) -> str | None:
    """The id that a kept post has in chat, once it has been delivered."""
    row = db.first("SELECT message_id FROM outbox WHERE key = ? AND action = 'post'", (key,))
    return row["message_id"] if row else None


def settle(db: Sql, delivery: Delivery, message_id: str | None) -> None:
    """Take a delivery out of its queue. A kept post that was delivered keeps its row."""
    if delivery.keep and message_id:
        db.execute("UPDATE outbox SET message_id = ? WHERE id = ?", (message_id, delivery.id))
        return
    db.execute("DELETE FROM outbox WHERE id = ?", (delivery.id,))
    if delivery.operation is Operation.DELETE:
        db.execute("DELETE FROM outbox WHERE key = ? AND action = 'post'", (delivery.key,))


def replace_post(db: Sql, delivery: Delivery, post: Post) -> None:
    """Neither the old post nor the new may have a file."""
    db.execute("UPDATE outbox SET post = ? WHERE id = ?", (to_json(post), delivery.id))


def substitute(db: Sql, owner: str, delivery: Delivery, others: Sequence[Delivery]) -> None:
    """The others take its position in the queue, and the first of them takes its key."""
    behind = _rows_behind(db, owner, delivery)
    settle(db, delivery, None)
    add(db, owner, [replace(others[0], key=delivery.key), *others[1:]])
    for row in behind:  # the ids give the order, so these need higher ones
        db.execute(
            "UPDATE outbox SET id = (SELECT max(id) + 1 FROM outbox) WHERE id = ?", (row["id"],)
        )


def set_aside(db: Sql, change: Delivery) -> None:
    """Give all changes of a delivered post, present and future, a queue of their own."""
    queue_key = f"changes:{change.key}"
    db.execute("UPDATE outbox SET lane = ? WHERE key = ?", (queue_key, change.key))
    db.outbox_queues_to_wake.append(queue_key)


def unsent_queues(db: Sql, owner: str, platform: str) -> list[str]:
    rows = db.execute(
        "SELECT DISTINCT lane FROM outbox WHERE owner = ? AND platform = ? AND message_id IS NULL",
        (owner, platform),
    )
    return [row["lane"] for row in rows]


def unsent_count(db: Sql) -> int:
    return int(db.execute("SELECT count(*) FROM outbox WHERE message_id IS NULL").fetchone()[0])


def spooled_paths(db: Sql) -> list[str]:
    """The `File.path`s that any hub has yet to send. Pruning spares these files."""
    rows = db.execute(
        "SELECT json_extract(post, '$.file.path') AS path FROM outbox"
        " WHERE message_id IS NULL AND path != ''"
    )
    return [row["path"] for row in rows]
