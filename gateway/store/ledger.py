"""What was spent, with a row for each call and day. Days are UTC, written as 2026-01-31."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from backends.types import Usage
from gateway.clock import as_datetime
from gateway.model.runner import Charge
from gateway.model.turn import Turn
from gateway.store.sql import Sql
from gateway.text import money

Grouping = Literal["person", "channel", "backend", "day"]

_GROUP_COLUMNS = {"person": "author", "channel": "channel", "backend": "backend", "day": "day"}
TOTALS = (
    "count(DISTINCT turn) AS turns,"
    " ifnull(sum(prompt_tokens), 0) AS prompt_tokens,"
    " ifnull(sum(completion_tokens), 0) AS completion_tokens,"
    " sum(cost_usd) AS cost_usd,"
    " count(DISTINCT iif(cost_usd IS NULL, turn || ' ' || run_id || ' ' || call, NULL))"
    " AS unpriced_calls"
)
_AMOUNTS = ("prompt_tokens", "completion_tokens", "cost_usd")  # columns, and fields of `Usage`
_DOLLAR_DIGITS = 10  # rounding to this keeps floating-point error from counting as spend


@dataclass(frozen=True, kw_only=True)
class Spend:
    """The totals of one person, channel, backend, day, conversation or the like."""

    key: str
    name: str
    turns: int
    prompt_tokens: int
    completion_tokens: int
    cost_usd: float | None  # None if no call had a price
    unpriced_calls: int

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def cost_in_words(self) -> str:
        if self.cost_usd is not None and self.unpriced_calls:
            return f"at least {money(self.cost_usd)}"
        return money(self.cost_usd)


def today(db: Sql, less_days: int = 0) -> str:
    now = as_datetime(db.now())
    return (now - timedelta(days=less_days)).date().isoformat()


def charge(db: Sql, turn: Turn, charges: Sequence[Charge]) -> None:
    """Store all of a run's charges so far. What is new since the last time counts for today."""
    if not charges:
        return
    day = today(db)
    earlier_rows = db.execute(
        "SELECT * FROM ledger WHERE turn = ? AND run_id = ? AND day != ? ORDER BY call, day",
        (turn.id, turn.run_id, day),
    ).fetchall()
    db.execute("DELETE FROM ledger WHERE turn = ? AND run_id = ?", (turn.id, turn.run_id))
    for number, call in enumerate(charges):
        row = {
            "turn": turn.id,
            "run_id": turn.run_id,
            "call": number,
            "iteration": call.iteration,
            "conversation": turn.conversation,
            "channel": turn.place.channel,
            "author": turn.requester,
            "author_name": turn.requester_name,
            "backend": call.backend,
            "model": call.usage.model,
            "is_estimated": call.usage.is_estimated,
        }
        earlier = [stored for stored in earlier_rows if stored["call"] == number]
        for part in _parts_by_day(call.usage, earlier, day):
            db.insert("ledger", row | part)


def _parts_by_day(usage: Usage, earlier: list[sqlite3.Row], day: str) -> Iterator[dict[str, Any]]:
    """Split one call's usage over the days that it has run on.

    Each earlier day keeps what was stored for it, and `day` gets the rest. If the total has shrunk,
    the latest days lose first, so that no part is negative.
    """
    left = {amount: getattr(usage, amount) for amount in _AMOUNTS}
    for stored in earlier:
        part = dict.fromkeys(_AMOUNTS)
        for amount in _AMOUNTS:
            if left[amount] is not None:  # an unknown cost is unknown on every day
                part[amount] = min(stored[amount] or 0, left[amount])
                left[amount] = round(left[amount] - part[amount], _DOLLAR_DIGITS)
        yield {"day": stored["day"], **part}
    if not earlier or any(left.values()):
        yield {"day": day, **left}


def spent_today(db: Sql, person: str | None = None, channel: str | None = None) -> float:
    """In dollars: by everyone, or only by this person or in this channel."""
    total = db.execute(
        "SELECT total(usd) FROM daily_spend WHERE day = :day"
        " AND (:person IS NULL OR author = :person) AND (:channel IS NULL OR channel = :channel)",
        {"day": today(db), "person": person, "channel": channel},
    )
    return float(total.fetchone()[0])


def report(db: Sql, by: Grouping, since: str, until: str = "9999") -> list[Spend]:
    """Both days are included. The dearest comes first, unless the groups are days."""
    column = _GROUP_COLUMNS[by]
    name = "max(author_name)" if by == "person" else column
    order = "day" if by == "day" else "sum(cost_usd) DESC, sum(prompt_tokens) DESC"
    rows = db.execute(
        f"SELECT {column} AS key, {name} AS name, {TOTALS} FROM ledger"
        f" WHERE day BETWEEN ? AND ? GROUP BY {column} ORDER BY {order}",
        (since, until),
    )
    return [Spend(**row) for row in rows]


def of_conversation(db: Sql, key: str, since: str) -> Spend:
    query = f"SELECT {TOTALS} FROM ledger WHERE conversation = ? AND day >= ?"
    return Spend(key=key, name=key, **db.execute(query, (key, since)).fetchone())


def platform_of(db: Sql, channel: str, since: str) -> str:
    """The platform of a channel that has spent something since that day."""
    query = (
        "SELECT platform FROM ledger JOIN turns ON turns.id = turn"
        " WHERE ledger.channel = ? AND day >= ? LIMIT 1"
    )
    return str(db.execute(query, (channel, since)).fetchone()[0])
