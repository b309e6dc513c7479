"""The order of open turns: what waits, what is next, and who may take it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from gateway.model.turn import Priority, Turn, TurnState
from gateway.store import conversations, turns
from gateway.store.locks import is_alive
from gateway.store.sql import Sql, new_id
from gateway.store.turns import IS_OPEN

_A_LATER_RUN = (
    "SELECT 1 FROM turns later WHERE later.conversation = turns.conversation"
    " AND later.run_id != '' AND later.started_at > turns.started_at"
)
# The requester has sent the same kind of request since. One that was already queued behind an
# interrupted turn does not count.
_REQUESTER_WENT_ON = (
    "later.author = turns.author AND later.command = turns.command"
    " AND (turns.result = 'error' OR later.at > turns.finished_at)"
)
# A pressed `Undo` has its target's tag as its text.
_WAS_UNDONE = (
    "later.command = 'undo' AND later.changed != '[]' AND turns.run_id != ''"
    " AND iif(later.origin = 'button', later.text = turns.tag, later.author = turns.author)"
)
# A paused turn that reports should list. Once its requester has moved on or undone it, it is not
# listed, though its buttons still work.
WAITS_FOR_A_PRESS = (
    f"state = 'paused' AND NOT EXISTS ({_A_LATER_RUN} AND ({_REQUESTER_WENT_ON} OR {_WAS_UNDONE}))"
)


class NotClaimed(Enum):
    NO_LONGER_NEXT = auto()
    BUSY = auto()  # another process is running a turn of this conversation


def open_turns(db: Sql, owner: str, conversation: str | None = None) -> list[Turn]:
    """Those of one conversation, or of all, in the order in which they will run."""
    query = f"SELECT * FROM turns INDEXED BY open_turns WHERE {IS_OPEN} AND owner = :owner"
    if conversation:
        query += " AND conversation = :conversation"
    rows = db.execute(f"{query} {_in_order(db)}", {"owner": owner, "conversation": conversation})
    return [turns.from_row(row) for row in rows]


def waiting_count(db: Sql, requester: str) -> int:
    return _count(db, requester, "state = 'waiting'")


def running_count(db: Sql, requester: str) -> int:
    return _count(db, requester, "state = 'running'")


def _count(db: Sql, requester: str, condition: str) -> int:
    """Alerts do not count: they run in a person's name, but must not fill that person's queue."""
    query = f"SELECT count(*) FROM turns WHERE {condition} AND author = ? AND origin != 'alert'"
    return int(db.execute(query, (requester,)).fetchone()[0])


def next_instant(db: Sql, owner: str, conversation: str, among: Sequence[str] = ()) -> Turn | None:
    """The oldest instant turn, or the oldest that is `among` these commands."""
    condition = "lane = 'instant'"
    if among:
        condition += f" AND command IN ({', '.join('?' for _ in among)})"
    return _first_open(db, owner, conversation, condition, *among)


def current(db: Sql, owner: str, conversation: str) -> Turn | None:
    """The turn that runs, or else the one that will run next. Instant turns do not count."""
    return _first_open(db, owner, conversation, "lane != 'instant'")


def next_to_run(db: Sql, owner: str, conversation: str) -> Turn | None:
    """As `current`, but None while an instant turn waits, since that may change what runs.

    It is None as well if the turn's time has not yet come.
    """
    turn = _first_open(db, owner, conversation, "true")
    if turn and (turn.priority is Priority.INSTANT or is_postponed(db, turn)):
        return None
    return turn


def is_postponed(db: Sql, turn: Turn) -> bool:
    """It waits for a usage limit to reset."""
    return turn.state is TurnState.WAITING and turn.not_before > db.now()


def is_handed_off(db: Sql, turn: Turn) -> bool:
    """It cannot start, because someone has its conversation's session in a terminal."""
    if turn.state is not TurnState.WAITING:
        return False
    return bool(conversations.get(db, turn.conversation).held_by)


def claim(db: Sql, turn: Turn) -> Turn | NotClaimed:
    """Mark a turn as running, under a new run id, if it is still its conversation's next."""
    next_turn = next_to_run(db, turn.owner, turn.conversation)
    if not next_turn or next_turn.id != turn.id or is_handed_off(db, next_turn):
        return NotClaimed.NO_LONGER_NEXT

    query = "SELECT owner FROM turns WHERE state = 'running' AND conversation = ?"
    if running := db.first(query, (turn.conversation,)):
        is_dead_terminal = running["owner"] and not is_alive(running["owner"])
        if not is_dead_terminal:
            return NotClaimed.BUSY
        abandon(db, running["owner"])

    claimed = db.execute(
        "UPDATE turns SET state = 'running', run_id = :run_id, started_at = :now,"
        " author_name = :name, notices = 0, parked = 0,"
        " epoch = (SELECT epoch FROM conversations WHERE key = conversation)"
        " WHERE id = :id RETURNING *",
        {"id": turn.id, "run_id": new_id(), "now": db.now(), "name": turn.requester_name},
    ).fetchall()
    return turns.from_row(claimed[0])


def unpause(db: Sql, turn: Turn, not_before: int = 0) -> Turn | None:
    """Someone pressed Continue, or the like. None if the turn is not paused."""
    return turns.first(
        db,
        "UPDATE turns SET state = 'waiting', crashes = 0, stop_note = '', confirmed_at = ?,"
        " finished_at = 0, not_before = ? WHERE id = ? AND state = 'paused' RETURNING *",
        (db.now(), not_before, turn.id),
    )


def bring_forward(db: Sql, turn: Turn) -> Turn | None:
    """A postponed turn need wait no longer."""
    query = "UPDATE turns SET not_before = 0, confirmed_at = ? WHERE id = ? RETURNING *"
    return turns.first(db, query, (db.now(), turn.id))


def waiting_for_a_press(db: Sql, command: Turn) -> list[Turn]:
    """In the command's conversation, and asked for before it. The latest comes first."""
    rows = db.execute(
        f"SELECT * FROM turns WHERE {WAITS_FOR_A_PRESS} AND owner = ? AND conversation = ?"
        " AND at <= ? ORDER BY finished_at DESC",
        (command.owner, command.conversation, command.requested_at),
    )
    return [turns.from_row(row) for row in rows]


def target_of(db: Sql, command: Turn) -> Turn | None:
    """The turn of its own conversation that a `!stop` or a `!steer` is aimed at."""
    return pin_target(db, command, current(db, command.owner, command.conversation))


def pin_target(db: Sql, command: Turn, turn: Turn | None) -> Turn | None:
    """Store `turn` as the command's target and return it, unless a target is stored already.

    So a command that is carried out again after a restart cannot hit the next turn in line.
    """
    chosen = db.execute("SELECT target FROM turns WHERE id = ?", (command.id,)).fetchone()[0]
    if chosen:
        return turns.get(db, chosen)
    # A command that catch-up found late must not stop a turn that was asked for after it.
    if not turn or turn.requested_at > command.requested_at:
        return None
    db.execute("UPDATE turns SET target = ? WHERE id = ?", (turn.id, command.id))
    return turn


def abandon(db: Sql, owner: str) -> None:
    """End a closed terminal's turns and drop its posts, since nobody could read them."""
    db.execute(
        "UPDATE turns INDEXED BY open_turns SET state = 'done', result = 'abandoned',"
        f" finished_at = ? WHERE {IS_OPEN} AND owner = ?",
        (db.now(), owner),
    )
    db.execute("DELETE FROM outbox WHERE owner = ?", (owner,))


def abandon_dead_terminals(db: Sql) -> None:
    terminals = db.execute(
        f"SELECT owner FROM turns INDEXED BY open_turns WHERE {IS_OPEN} AND owner != ''"
        " UNION SELECT owner FROM outbox WHERE message_id IS NULL AND owner != ''"
    ).fetchall()
    for (owner,) in terminals:
        if not is_alive(owner):
            abandon(db, owner)


def _in_order(db: Sql) -> str:
    """A turn that waits for a usage limit to reset lets all others go first."""
    return (
        f"ORDER BY state = 'running' DESC, lane = 'instant' DESC, max(not_before, {db.now():d}),"
        " parked DESC, lane = 'front' DESC, resumed DESC, at, id"
    )


def _first_open(
    db: Sql, owner: str, conversation: str, condition: str, *values: str
) -> Turn | None:
    # The inner query sorts ids alone, so that a long queue's messages are not all read.
    return turns.first(
        db,
        "SELECT * FROM turns WHERE id = (SELECT id FROM turns"
        f" WHERE {IS_OPEN} AND conversation = ? AND owner = ? AND {condition} {_in_order(db)})",
        (conversation, owner, *values),
    )
