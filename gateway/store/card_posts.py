"""What is posted about a card besides the card itself: its files, its copies, and reminders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from gateway.model.chat import Message, Person, Place
from gateway.store import outbox
from gateway.store.outbox import Delivery
from gateway.store.sql import Sql


class _Kind(StrEnum):
    COPY = "copy"  # the post that has the buttons
    PART = "part"  # a file, or more of the text. With no person, it is the card's own.
    LOST = "lost copy"  # it could not be shown whole
    REMINDER = "reminder"


@dataclass(frozen=True)
class Copy:
    approval_id: str
    person: Person  # the approver in whose DM it is


@dataclass(frozen=True)
class Posted:
    place: Place
    message_id: str  # empty until it has been delivered


def add_copy(db: Sql, owner: str, copy: Copy, parts: Sequence[Delivery]) -> None:
    for part in parts:
        has_buttons = bool(part.post.buttons)
        row = {
            "key": part.key,
            "approval": copy.approval_id,
            "kind": _Kind.COPY if has_buttons else _Kind.PART,
            "person": copy.person.id,
            "name": copy.person.name,
        }
        db.insert("card_posts", row)
        outbox.add(db, owner, [replace(part, keep=has_buttons)])


def note_files(db: Sql, approval_id: str, card: Sequence[Delivery]) -> None:
    """Note the card's files, which are posted after its buttons and so may arrive later."""
    for part in card:
        if part.post.file:
            db.insert("card_posts", {"key": part.key, "approval": approval_id, "kind": _Kind.PART})


def note_substitutes(db: Sql, key: str, others: Sequence[Delivery]) -> None:
    """If that post is part of a card or of a copy, so are those that go out in its place."""
    for other in others:
        db.execute(
            "INSERT INTO card_posts (key, approval, kind, person, name)"
            " SELECT ?, approval, kind, person, name FROM card_posts WHERE key = ?",
            (other.key, key),
        )


def card_with_part(db: Sql, key: str) -> str | None:
    """The id of the approval, if the post with this outbox key is such a part."""
    row = db.first("SELECT approval FROM card_posts WHERE key = ? AND kind = ?", (key, _Kind.PART))
    return row["approval"] if row else None


def add_reminder(db: Sql, owner: str, approval_id: str, parts: Sequence[Delivery]) -> None:
    """Each part gets its own outbox queue, so that it can be cancelled before it is sent."""
    for part in parts:
        db.insert("card_posts", {"key": part.key, "approval": approval_id, "kind": _Kind.REMINDER})
        outbox.add(db, owner, [replace(part, queue_key=f"reminder:{part.key}", keep=True)])


def close(db: Sql, approval_id: str, footer: str) -> None:
    """Replace the buttons of the card and its copies with a footer, and cancel unsent reminders."""
    outbox.close_card(db, approval_id, footer)
    query = "SELECT key, kind FROM card_posts WHERE approval = ?"
    for key, kind in db.execute(query, (approval_id,)).fetchall():
        if kind in (_Kind.COPY, _Kind.LOST):
            outbox.close_card(db, key, footer)
        elif kind == _Kind.REMINDER and not outbox.message_id_of(db, key):
            outbox.delete_post(db, key)


def copy_with(db: Sql, key: str) -> Copy | None:
    """The copy that the post with this outbox key belongs to, if any."""
    row = db.first("SELECT * FROM card_posts WHERE key = ? AND person != ''", (key,))
    return Copy(row["approval"], Person(row["person"], row["name"])) if row else None


def holders(db: Sql, approval_id: str) -> dict[str, bool]:
    """The ids of those to whom a copy was sent, each with whether it could be shown."""
    query = "SELECT person, kind FROM card_posts WHERE approval = ? AND kind IN (?, ?)"
    rows = db.execute(query, (approval_id, _Kind.COPY, _Kind.LOST))
    return {person: kind == _Kind.COPY for person, kind in rows}


def copies(db: Sql, approval_id: str) -> dict[str, Posted]:
    """By the id of their approver, less those that were lost."""
    rows = db.execute(
        "SELECT person, message_id, platform, channel, thread FROM card_posts p"
        " JOIN outbox o ON o.key = p.key AND o.action = 'post' WHERE approval = ? AND kind = ?",
        (approval_id, _Kind.COPY),
    )
    return {person: Posted(Place(*place), message_id or "") for person, message_id, *place in rows}


def any_copies(db: Sql, turn_id: int) -> bool:
    query = (
        "SELECT 1 FROM approvals a JOIN card_posts p ON p.approval = a.id"
        " WHERE a.turn = ? AND p.person != '' LIMIT 1"
    )
    return db.first(query, (turn_id,)) is not None


def has_had_copy(db: Sql, message: Message) -> bool:
    """Whether it is written in a DM to which the copy of a card was sent."""
    query = (
        "SELECT 1 FROM card_posts p CROSS JOIN outbox o ON o.key = p.key AND o.action = 'post'"
        " WHERE p.person = ? AND o.platform = ? LIMIT 1"
    )
    return message.direct and bool(db.first(query, (message.author, message.place.platform)))


def lacks_part(db: Sql, approval_id: str, person: str) -> bool:
    """Whether part of what this person reads is lost or not yet posted.

    That is their copy if they were sent one, and otherwise the card itself.
    """
    whose = person if person in holders(db, approval_id) else ""
    query = (
        "SELECT 1 FROM card_posts p WHERE approval = ? AND person = ? AND (kind = ? OR kind = ?"
        " AND EXISTS (SELECT 1 FROM outbox o WHERE o.key = p.key AND o.action = 'post'))"
    )
    return db.first(query, (approval_id, whose, _Kind.LOST, _Kind.PART)) is not None


def give_up(db: Sql, copy: Copy, footer: str) -> None:
    """Stop sending a copy. If its buttons are in chat already, `footer` replaces them."""
    whose = (copy.approval_id, copy.person.id)
    db.execute(
        "DELETE FROM outbox WHERE action = 'post' AND message_id IS NULL"
        " AND key IN (SELECT key FROM card_posts WHERE approval = ? AND person = ?)",
        whose,
    )
    lost = db.first(
        "UPDATE card_posts SET kind = ? WHERE approval = ? AND person = ? AND kind = ?"
        " RETURNING key",
        (_Kind.LOST, *whose, _Kind.COPY),
    )
    if lost and footer:
        outbox.close_card(db, lost["key"], footer)


def place_of_card(db: Sql, approval_id: str) -> Place | None:
    """Where the card itself is. That is its turn's place, unless it had to take a detour."""
    query = "SELECT platform, channel, thread FROM outbox WHERE key = ? AND action = 'post'"
    row = db.first(query, (approval_id,))
    return Place(*row) if row else None


def is_on_its_way(db: Sql, approval_id: str) -> bool:
    query = "SELECT 1 FROM outbox WHERE key = ? AND action = 'post' AND message_id IS NULL"
    return db.first(query, (approval_id,)) is not None


def has_moved(db: Sql, approval_id: str, asked_in: Place) -> bool:
    """Whether the card went to its requester's DM, since the channel would not take it."""
    place = place_of_card(db, approval_id)
    return place is not None and place.channel != asked_in.channel


def prune(db: Sql, turn_id: int) -> None:
    of_turn = "approval IN (SELECT id FROM approvals WHERE turn = ?)"
    db.execute(
        "DELETE FROM outbox WHERE action = 'post' AND message_id IS NOT NULL"
        f" AND key IN (SELECT key FROM card_posts WHERE {of_turn})",
        (turn_id,),
    )
    db.execute(f"DELETE FROM card_posts WHERE {of_turn}", (turn_id,))
