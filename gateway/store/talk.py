"""Who has said what in a thread: to the bot, or to each other.

Each function looks only at what came before the given message, since catch-up may read that message
long after it was written.
"""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.chat import Message
from gateway.model.turn import Priority, TurnKind, TurnResult, TurnState
from gateway.store import turns
from gateway.store.retention import BATCH
from gateway.store.sql import Sql, from_json

_IN_THREAD = "platform = :platform AND channel = :channel AND thread = :thread"
_EARLIER_IN_THREAD = f"{_IN_THREAD} AND at <= :at AND message_id != :id"


@dataclass(frozen=True)
class LastAnswer:
    requester: str
    at: int
    text: str  # empty unless an agent wrote it


def add_remark(db: Sql, message: Message, *, is_question: bool) -> None:
    """A remark is a message that was not for the bot. Its text is not stored."""
    row = {
        "platform": message.place.platform,
        "channel": message.place.channel,
        "thread": message.place.thread,
        "message_id": message.id,
        "author": message.author,
        "at": message.at,
        "is_question": is_question,
        "last_turn": db.execute("SELECT coalesce(max(id), 0) FROM turns").fetchone()[0],
    }
    db.insert("remarks", row, "ON CONFLICT DO UPDATE SET last_turn = excluded.last_turn")


def stays_skipped(db: Sql, message: Message) -> bool:
    """Whether it was taken for a remark before, and nothing has changed since.

    A missed mention or `!unmute` from before it would be such a change.
    """
    query = (
        f"SELECT 1 FROM remarks WHERE {_IN_THREAD} AND message_id = :id AND NOT EXISTS ("
        f" SELECT 1 FROM turns WHERE {_EARLIER_IN_THREAD} AND id > last_turn)"
    )
    return db.first(query, _as_of(message)) is not None


def have_others_talked(
    db: Sql, message: Message, *, since: int = 0, only_questions: bool = False
) -> bool:
    query = (
        f"SELECT 1 FROM remarks WHERE {_EARLIER_IN_THREAD} AND author != :author AND at > :since"
    )
    if only_questions:
        query += " AND is_question"
    return db.first(query, {**_as_of(message), "since": since}) is not None


def follows_question(db: Sql, message: Message) -> bool:
    """Whether a colleague's question is the last thing in the thread, answers included."""
    query = (
        f"SELECT author != :author AND is_question, at FROM remarks WHERE {_EARLIER_IN_THREAD}"
        f" UNION ALL SELECT 0, iif(finished_at <= :at, max(at, finished_at), at) FROM turns"
        f" WHERE {_EARLIER_IN_THREAD} ORDER BY 2 DESC LIMIT 1"
    )
    row = db.first(query, _as_of(message))
    return bool(row and row[0])


def colleagues(db: Sql, message: Message, limit: int) -> list[str]:
    """The others who have written in the thread, the latest first."""
    rows = db.execute(
        f"SELECT author FROM (SELECT author, at FROM remarks WHERE {_EARLIER_IN_THREAD}"
        f" UNION ALL SELECT author, at FROM turns WHERE {_EARLIER_IN_THREAD})"
        " WHERE author != :author GROUP BY author ORDER BY max(at) DESC LIMIT :limit",
        {**_as_of(message), "limit": limit},
    )
    return [author for (author,) in rows]


def who_spoke_to_bot(db: Sql, message: Message) -> set[str]:
    """Those who have made a request, answered a card or mentioned the bot in the thread.

    A quick command such as `!status` does not count, and nor does a refused message.
    """
    rows = db.execute(
        f"SELECT author, lane, command, result, message_id, message FROM turns"
        f" WHERE {_EARLIER_IN_THREAD} AND origin IN ('message', 'button') AND result != :talk",
        {**_as_of(message), "talk": TurnResult.TALK},
    )
    people = set()
    for author, lane, command, result, message_id, stored_message in rows:
        is_command = turns.kind_of(command) in (TurnKind.COMMAND, TurnKind.MISTYPED)
        is_passing = result == TurnResult.REFUSED or (lane == Priority.INSTANT and is_command)
        opened_thread = message_id == message.place.thread
        if not is_passing or opened_thread or _mentions_bot(stored_message):
            people.add(author)
    return people


def _mentions_bot(stored_message: str) -> bool:
    if not stored_message.startswith("{"):  # the turn has none, or has been pruned
        return False
    return from_json(Message, stored_message).mentions_bot


def last_answer(db: Sql, message: Message) -> LastAnswer | None:
    row = db.first(
        f"SELECT author, finished_at, answer FROM turns WHERE {_EARLIER_IN_THREAD}"
        " AND finished_at BETWEEN 1 AND :at AND run_id != '' ORDER BY finished_at DESC LIMIT 1",
        _as_of(message),
    )
    return LastAnswer(row["author"], row["finished_at"], row["answer"] or "") if row else None


def has_only_refusals(db: Sql, message: Message) -> bool:
    """Whether all that the bot has done here is to turn people away."""
    query = f"SELECT DISTINCT result FROM turns WHERE {_EARLIER_IN_THREAD}"
    results = {result for (result,) in db.execute(query, _as_of(message))}
    return results - {TurnResult.TALK} == {TurnResult.REFUSED}


def mute_commands(db: Sql, message: Message) -> list[tuple[str, bool]]:
    """Each `!mute` and `!unmute` that was not refused, latest first, and whether it is done."""
    rows = db.execute(
        f"SELECT command, state FROM turns WHERE {_EARLIER_IN_THREAD}"
        " AND command IN ('mute', 'unmute') AND result IN ('', :answered)"
        " ORDER BY at DESC, id DESC",
        {**_as_of(message), "answered": TurnResult.ANSWERED},
    )
    return [(command, state == TurnState.DONE) for command, state in rows]


def prune_remarks(db: Sql, before: int) -> bool:
    """True if there may be more to prune."""
    deleted = db.execute(
        "DELETE FROM remarks WHERE rowid IN (SELECT rowid FROM remarks WHERE at < ? LIMIT ?)",
        (before, BATCH),
    )
    return deleted.rowcount == BATCH


def _as_of(message: Message) -> dict[str, object]:
    place = message.place
    return {
        "platform": place.platform,
        "channel": place.channel,
        "thread": place.thread,
        "id": message.id,
        "at": message.at,
        "author": message.author,
    }
