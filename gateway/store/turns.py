"""The queue of turns: what waits, what is next, and who may take it."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass
from typing import Literal

from gateway.model.chat import Message, Place
from gateway.model.runner import RepairTicket
from gateway.store import outbox
from gateway.store.database import Sql, from_json, new_id, to_json
from gateway.store.locks import is_alive

# `instant` never queues; `front` waits only for the running turn.
Lane = Literal["instant", "front", "queue"]

OPEN = "state IN ('waiting', 'running')"


@dataclass(frozen=True, kw_only=True)
class Turn:
    id: int
    tag: str  # the short id in logs and on errors
    conversation: str
    owner: str
    place: Place  # where it is answered
    message: Message
    command: str
    text: str  # the prompt, or a command's argument
    lane: Lane
    state: str
    author_name: str
    confirmed_at: int
    started_at: int
    run_id: str
    epoch: int
    resumed: bool
    crashes: int
    notices: int
    stop_note: str
    status_key: str
    tickets: tuple[RepairTicket, ...]

    @property
    def author(self) -> str:
        return self.message.author

    @property
    def ref(self) -> str:
        """For buttons, which outlive the database that they came from."""
        return f"{self.id}-{self.tag}"


_BUILT = ("place", "message", "tickets")
_PLAIN = [name for name in Turn.__dataclass_fields__ if name not in _BUILT]


def _turn(row: sqlite3.Row) -> Turn:
    tickets = row["tickets"]
    return Turn(
        place=Place(row["platform"], row["channel"], row["thread"]),
        message=from_json(Message, row["message"]),
        tickets=() if tickets == "[]" else from_json(tuple[RepairTicket, ...], tickets),
        **{name: row[name] for name in _PLAIN},
    )


def _one(db: Sql, query: str, *parameters: object) -> Turn | None:
    rows = db.execute(query, parameters).fetchall()
    return _turn(rows[0]) if rows else None


def get(db: Sql, turn_id: int) -> Turn | None:
    return _one(db, "SELECT * FROM turns WHERE id = ? AND message != ''", turn_id)


def by_ref(db: Sql, ref: str) -> Turn | None:
    query = "SELECT * FROM turns WHERE id = ? AND tag = ? AND message != ''"
    return _one(db, query, *ref.partition("-")[::2])


def known(db: Sql, place: Place, message_id: str) -> bool:
    query = "SELECT 1 FROM turns WHERE platform = ? AND channel = ? AND message_id = ?"
    return bool(db.execute(query, (place.platform, place.channel, message_id)).fetchone())


def was_served(db: Sql, message: Message) -> bool:
    """The agent has had this message as a request, or it was a command."""
    row = db.execute(
        "SELECT 1 FROM turns WHERE platform = ? AND channel = ? AND message_id = ?"
        " AND result != 'refused'",
        (message.place.platform, message.place.channel, message.id),
    )
    return bool(row.fetchone())


def waiting_as(db: Sql, place: Place, message_id: str) -> Turn | None:
    """The turn of this message, if it can still be changed."""
    return _one(
        db,
        "SELECT * FROM turns WHERE platform = ? AND channel = ? AND message_id = ?"
        " AND state = 'waiting' AND lane != 'instant' AND NOT resumed",
        *(place.platform, place.channel, message_id),
    )


def waiting_count(db: Sql, author: str) -> int:
    query = "SELECT count(*) FROM turns WHERE state = 'waiting' AND author = ?"
    return int(db.execute(query, (author,)).fetchone()[0])


def add(
    db: Sql,
    message: Message,
    *,
    owner: str,
    conversation: str,
    thread: str,
    lane: Lane,
    command: str,
    text: str,
    key: str = "",
    tickets: tuple[RepairTicket, ...] = (),
) -> Turn | None:
    """None if the message is here already. `key` stands in for the id of a button's request."""
    return _one(
        db,
        "INSERT INTO turns (tag, platform, channel, message_id, thread, conversation, owner,"
        " author, message, command, text, lane, at, tickets, state)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting')"
        " ON CONFLICT DO NOTHING RETURNING *",
        *(new_id()[:10], message.place.platform, message.place.channel, key or message.id),
        *(thread, conversation, owner, message.author, to_json(message), command, text, lane),
        *(message.at, to_json(tickets)),
    )


def reword(db: Sql, turn: Turn, message: Message, lane: Lane, command: str, text: str) -> Turn:
    query = "UPDATE turns SET message = ?, lane = ?, command = ?, text = ? WHERE id = ? RETURNING *"
    return _turn(db.execute(query, (to_json(message), lane, command, text, turn.id)).fetchall()[0])


def unfinished(db: Sql, owner: str, conversation: str | None = None) -> list[Turn]:
    """In the order in which they will run."""
    where = "conversation = ?2" if conversation else "?2 IS NULL"
    query = f"SELECT * FROM turns INDEXED BY open_turns WHERE {OPEN} AND owner = ?1 AND {where}"
    return [_turn(row) for row in db.execute(f"{query} {_ORDER}", (owner, conversation))]


_ORDER = (
    "ORDER BY state = 'running' DESC, lane = 'instant' DESC, lane = 'front' DESC,"
    " resumed DESC, at, id"
)


def _first(db: Sql, owner: str, conversation: str, condition: str) -> Turn | None:
    query = f"SELECT id FROM turns WHERE {OPEN} AND conversation = ? AND owner = ? AND {condition}"
    return _one(db, f"SELECT * FROM turns WHERE id = ({query} {_ORDER})", conversation, owner)


def next_command(db: Sql, owner: str, conversation: str) -> Turn | None:
    return _first(db, owner, conversation, "lane = 'instant'")


def current(db: Sql, owner: str, conversation: str) -> Turn | None:
    """The turn that runs, or else the one that will run next."""
    return _first(db, owner, conversation, "lane != 'instant'")


def target(db: Sql, command: Turn) -> Turn | None:
    """What a command stops. It is chosen once, so a restart cannot turn it on the next in line."""
    aimed = db.execute("SELECT target FROM turns WHERE id = ?", (command.id,)).fetchone()[0]
    if aimed:
        return get(db, aimed)
    turn = current(db, command.owner, command.conversation)
    if not turn or turn.message.at > command.message.at:  # the command was found late
        return None
    db.execute("UPDATE turns SET target = ? WHERE id = ?", (turn.id, command.id))
    return turn


def next_turn(db: Sql, owner: str, conversation: str) -> Turn | Literal["held"] | None:
    """Nothing starts ahead of a command, or while someone has the session in a terminal."""
    turn = _first(db, owner, conversation, "true")
    if turn and turn.state == "waiting":
        query = "SELECT 1 FROM conversations WHERE key = ? AND held_by != ''"
        if turn.lane == "instant":
            return None
        if db.execute(query, (conversation,)).fetchone():
            return "held"
    return turn


def claim(db: Sql, turn: Turn, author_name: str) -> Turn | Literal["busy"] | None:
    """None if it is no longer next; "busy" while another process runs the conversation."""
    first = next_turn(db, turn.owner, turn.conversation)
    if not isinstance(first, Turn) or first.id != turn.id:
        return None
    query = "SELECT owner FROM turns WHERE state = 'running' AND conversation = ?"
    if other := db.execute(query, (turn.conversation,)).fetchone():
        if not other[0] or is_alive(other[0]):
            return "busy"
        abandon(db, other[0])
    return _one(
        db,
        "UPDATE turns SET state = 'running', run_id = ?, started_at = ?, author_name = ?,"
        " notices = 0, epoch = (SELECT epoch FROM conversations WHERE key = conversation)"
        " WHERE id = ? RETURNING *",
        *(new_id(), db.now(), author_name, turn.id),
    )


def abandon(db: Sql, owner: str) -> None:
    """A terminal has gone, and with it the place where its answers would appear."""
    db.execute(
        "UPDATE turns INDEXED BY open_turns SET state = 'done', result = 'abandoned',"
        f" finished_at = ? WHERE {OPEN} AND owner = ?",
        (db.now(), owner),
    )
    db.execute("DELETE FROM outbox WHERE owner = ?", (owner,))


def ask_to_stop(db: Sql, turn: Turn, note: str) -> Turn | None:
    query = f"UPDATE turns SET stop_note = ? WHERE id = ? AND {OPEN} RETURNING *"
    return _one(db, query, note, turn.id)


def proceed(db: Sql, turn: Turn) -> Turn | None:
    """`Continue` was pressed."""
    return _one(
        db,
        "UPDATE turns SET state = 'waiting', crashes = 0, stop_note = '', confirmed_at = ?,"
        " finished_at = 0 WHERE id = ? AND state = 'paused' RETURNING *",
        *(db.now(), turn.id),
    )


def add_status(db: Sql, turn: Turn, item: outbox.Delivery) -> None:
    query = f"UPDATE turns SET status_key = ? WHERE id = ? AND {OPEN} AND status_key = ''"
    if db.execute(query, (item.key, turn.id)).rowcount:
        outbox.add(db, turn.owner, [item])
