"""Adding turns, and finding them. `queue.py` has their order, and `runs.py` their end."""

from __future__ import annotations

import sqlite3
from typing import Any

from backends.types import Access
from gateway.model.chat import Message, Place
from gateway.model.runner import Quote, RepairTicket
from gateway.model.turn import (
    Intent,
    NewTurn,
    Origin,
    OriginKind,
    Priority,
    StopRequest,
    Turn,
    TurnKind,
    TurnResult,
    TurnState,
)
from gateway.store import outbox
from gateway.store.locks import is_alive
from gateway.store.sql import Sql, from_json, new_id, to_json

# The latest turns of all conversations, for a question that no index answers.
RECENT_COUNT = 2_000
RECENT = (
    f"(SELECT * FROM turns NOT INDEXED WHERE id > (SELECT max(id) FROM turns) - {RECENT_COUNT})"
)

IS_OPEN = "state IN ('waiting', 'running')"
_IS_WHOLE = "message != ''"  # pruning empties the column
_HAS_KEY = "platform = :platform AND channel = :channel AND message_id = :key"

# The `command` column holds a command's name, or one of these for any other kind of turn.
_STORED_KINDS = {
    TurnKind.PROMPT: "",
    TurnKind.MEND: "?mend",
    TurnKind.ANSWER: "?answer",
    TurnKind.MISTYPED: "?mistyped",
    TurnKind.OVER_LIMIT: "?too-many",
    TurnKind.REMINDER: "?reminder",
}
_STORED_MOVE = "?move"  # in the `stop_note` column, in place of a note
_NO_MESSAGE = to_json(None)
_MAX_OWN_TURNS = 1000


def add(db: Sql, new: NewTurn, owner: str) -> Turn | None:
    """None if its origin has had a turn already. Only `TurnQueue.submit` calls this."""
    row = {
        "tag": new_id()[:10],
        "owner": owner,
        "origin": new.origin.kind,
        "message_id": new.origin.key,
        "author": new.requester,
        "at": new.requested_at,
        "platform": new.place.platform,
        "channel": new.place.channel,
        "thread": new.place.thread,
        "conversation": new.conversation,
        "repository": new.repository or "",
        "message": to_json(new.message),
        "tickets": to_json(new.tickets),
        "access_limit": new.access_limit or "",
        "quotes": to_json(new.quotes),
        "heading": new.heading,
        "state": TurnState.WAITING,
        **_intent_columns(new.intent),
    }
    added = db.insert("turns", row, "ON CONFLICT DO NOTHING RETURNING *").fetchall()
    return from_row(added[0]) if added else None


def change_intent(db: Sql, turn: Turn, intent: Intent, message: Message | None) -> Turn:
    changed = db.execute(
        "UPDATE turns SET message = :message, lane = :lane, command = :command, text = :text,"
        " request = '' WHERE id = :id RETURNING *",
        {"id": turn.id, "message": to_json(message), **_intent_columns(intent)},
    ).fetchall()
    return from_row(changed[0])


def set_repository(db: Sql, turn: Turn, name: str) -> None:
    db.execute("UPDATE turns SET repository = ? WHERE id = ?", (name, turn.id))


def set_text(db: Sql, turn: Turn, text: str) -> None:
    db.execute("UPDATE turns SET text = ?, request = '' WHERE id = ?", (text, turn.id))


def redirect_waiting_messages(db: Sql, conversation: str, repository: str) -> None:
    """Give the repository to the waiting messages that were written after a `!repo`."""
    db.execute(
        f"UPDATE turns SET repository = ? WHERE conversation = ? AND {IS_OPEN}"
        " AND origin = 'message' AND confirmed_at = 0",
        (repository, conversation),
    )


def has_begun_request(db: Sql, conversation: str) -> bool:
    """Whether one of its turns runs, or has had a run and waits for another."""
    query = (
        "SELECT 1 FROM turns INDEXED BY open_turns"
        f" WHERE conversation = ? AND {IS_OPEN} AND run_id != ''"
    )
    return db.first(query, (conversation,)) is not None


def has_earlier_request(db: Sql, command: Turn) -> bool:
    """Whether a queued turn has begun, or waits from before the command, in any live process."""
    rows = db.execute(
        f"SELECT DISTINCT owner FROM turns WHERE conversation = ? AND {IS_OPEN}"
        " AND lane != 'instant' AND (run_id != '' OR (at, id) < (?, ?))",
        (command.conversation, command.requested_at, command.id),
    )
    return any(owner in ("", command.owner) or is_alive(owner) for (owner,) in rows)


def start_of_last_answered_request(db: Sql, conversation: str) -> int:
    """0 if there is none. A fix for a pull request does not count."""
    row = db.first(
        "SELECT started_at FROM turns WHERE conversation = ? AND answer IS NOT NULL"
        " AND command != ? AND result = ? ORDER BY started_at DESC LIMIT 1",
        (conversation, _STORED_KINDS[TurnKind.MEND], TurnResult.ANSWERED),
    )
    return row["started_at"] if row else 0


def has_changed_files_for_channel(db: Sql, thread: Place) -> bool:
    """Whether a request changed files while this thread was part of its channel's conversation."""
    query = (
        "SELECT 1 FROM turns WHERE conversation = ? AND answer IS NOT NULL"
        " AND thread = ? AND changed != '[]'"
    )
    return db.first(query, (thread.parent.key, thread.thread)) is not None


def tags_of_requester(db: Sql, turn: Turn) -> tuple[str, ...]:
    """The tags of the requester's latest turns that have run in this conversation."""
    rows = db.execute(
        f"SELECT tag FROM turns INDEXED BY unpruned_turns WHERE {_IS_WHOLE}"
        " AND conversation = ? AND author = ? AND run_id != '' ORDER BY id DESC LIMIT ?",
        (turn.conversation, turn.requester, _MAX_OWN_TURNS),
    )
    return tuple(row["tag"] for row in rows)


def request_stop(db: Sql, turn: Turn, request: StopRequest) -> Turn | None:
    """Returns the turn as it is now, or None if it has ended."""
    note = _STORED_MOVE if request.to_move else request.note
    query = f"UPDATE turns SET stop_note = ? WHERE id = ? AND {IS_OPEN} RETURNING *"
    return first(db, query, (note, turn.id))


def add_status_message(db: Sql, turn: Turn, delivery: outbox.Delivery) -> None:
    """Does nothing if the turn has one already, or has ended."""
    query = f"UPDATE turns SET status_key = ? WHERE id = ? AND {IS_OPEN} AND status_key = ''"
    if db.execute(query, (delivery.key, turn.id)).rowcount:
        outbox.add(db, turn.owner, [delivery])


def get(db: Sql, turn_id: int) -> Turn | None:
    return first(db, f"SELECT * FROM turns WHERE id = ? AND {_IS_WHOLE}", (turn_id,))


def has_changed_files(db: Sql, turn: Turn) -> bool:
    """Whether its latest outcome names a changed file."""
    return db.first("SELECT 1 FROM turns WHERE id = ? AND changed != '[]'", (turn.id,)) is not None


def was_stopped(db: Sql, turn: Turn) -> bool:
    """Whether a stop has ended it, or is about to."""
    query = f"SELECT 1 FROM turns WHERE id = ? AND ({IS_OPEN} OR result = ?)"
    return db.first(query, (turn.id, TurnResult.STOPPED)) is not None


def by_reference(db: Sql, reference: str) -> Turn | None:
    turn_id, _, tag = reference.partition("-")
    query = f"SELECT * FROM turns WHERE id = ? AND tag = ? AND {_IS_WHOLE}"
    return first(db, query, (turn_id, tag))


def exists_for(db: Sql, message: Message) -> bool:
    query = f"SELECT 1 FROM turns WHERE {_HAS_KEY}"
    return db.first(query, _key(message.place, message.id)) is not None


def was_served(db: Sql, message: Message) -> bool:
    """The agent has had this message as a request, or it was a command."""
    query = f"SELECT 1 FROM turns WHERE {_HAS_KEY} AND result NOT IN ('refused', 'talk')"
    return db.first(query, _key(message.place, message.id)) is not None


def not_yet_started(db: Sql, place: Place, message_id: str) -> Turn | None:
    """This message's turn, if editing or deleting the message can still change it."""
    return first(
        db,
        f"SELECT * FROM turns WHERE {_HAS_KEY}"
        " AND state = 'waiting' AND lane != 'instant' AND NOT resumed",
        _key(place, message_id),
    )


def first(db: Sql, query: str, parameters: Any) -> Turn | None:
    """The first turn of a query that returns whole rows."""
    row = db.first(query, parameters)
    return from_row(row) if row else None


def from_row(row: sqlite3.Row) -> Turn:
    kind = kind_of(row["command"])
    has_message = row["message"] != _NO_MESSAGE
    return Turn(
        id=row["id"],
        tag=row["tag"],
        owner=row["owner"],
        origin=Origin(OriginKind(row["origin"]), row["message_id"]),
        requester=row["author"],
        requester_name=row["author_name"],
        requested_at=row["at"],
        place=Place(row["platform"], row["channel"], row["thread"]),
        conversation=row["conversation"],
        repository=row["repository"],
        message=from_json(Message, row["message"]) if has_message else None,
        tickets=from_json(tuple[RepairTicket, ...], row["tickets"]),
        access_limit=Access(row["access_limit"]) if row["access_limit"] else None,
        quotes=from_json(tuple[Quote, ...], row["quotes"]),
        heading=row["heading"],
        kind=kind,
        command=row["command"] if kind is TurnKind.COMMAND else "",
        text=row["text"],
        priority=Priority(row["lane"]),
        state=TurnState(row["state"]),
        confirmed_at=row["confirmed_at"],
        not_before=row["not_before"],
        stop_request=_stop_request(row["stop_note"]),
        status_key=row["status_key"],
        run_id=row["run_id"],
        started_at=row["started_at"],
        epoch=row["epoch"],
        notices_posted=row["notices"],
        resumed=bool(row["resumed"]),
        crashes=row["crashes"],
        is_parked=bool(row["parked"]),
    )


def kind_of(command_column: str) -> TurnKind:
    for kind, stored in _STORED_KINDS.items():
        if command_column == stored:
            return kind
    return TurnKind.COMMAND


def _stop_request(stop_note_column: str) -> StopRequest | None:
    if not stop_note_column:
        return None
    if stop_note_column == _STORED_MOVE:
        return StopRequest(to_move=True)
    return StopRequest(note=stop_note_column)


def _intent_columns(intent: Intent) -> dict[str, str]:
    command = intent.command if intent.kind is TurnKind.COMMAND else _STORED_KINDS[intent.kind]
    return {"command": command, "text": intent.text, "lane": intent.priority}


def _key(place: Place, key: str) -> dict[str, str]:
    return {"platform": place.platform, "channel": place.channel, "key": key}
