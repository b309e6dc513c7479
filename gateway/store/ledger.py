"""What was spent, and the marks for things that happen once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from gateway.model.runner import Charge
from gateway.store.database import Sql
from gateway.store.turns import Turn

Grouping = Literal["person", "channel", "backend", "day"]
_COLUMNS = {"person": "author", "channel": "channel", "backend": "backend", "day": "day"}


@dataclass(frozen=True)
class Spend:
    key: str
    name: str
    turns: int
    prompt_tokens: int
    completion_tokens: int
    cost_usd: float | None
    unpriced_calls: int


def today(db: Sql, less_days: int = 0) -> str:
    now = datetime.fromtimestamp(db.now() // 10**6, UTC)
    return (now - timedelta(days=less_days)).date().isoformat()


def charge(db: Sql, turn: Turn, charges: Sequence[Charge]) -> None:
    """A run's charges so far replace its earlier ones."""
    if charges:
        db.execute("DELETE FROM ledger WHERE turn = ? AND run_id = ?", (turn.id, turn.run_id))
    for number, item in enumerate(charges):
        usage = item.usage
        db.execute(
            "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(turn.id, turn.run_id, number, item.iteration, today(db), turn.conversation),
                *(turn.place.channel, turn.author, turn.author_name, item.backend, usage.model),
                *(usage.prompt_tokens, usage.completion_tokens, usage.is_estimated, usage.cost_usd),
            ),
        )


def spent_today(db: Sql, author: str = "", channel: str = "") -> float:
    query = (
        "SELECT total(usd) FROM daily_spend WHERE day = ? AND ? IN ('', author)"
        " AND ? IN ('', channel)"
    )
    return float(db.execute(query, (today(db), author, channel)).fetchone()[0])


_TOTALS = (
    "count(DISTINCT turn), ifnull(sum(prompt_tokens), 0), ifnull(sum(completion_tokens), 0),"
    " sum(cost_usd), count(*) - count(cost_usd)"
)


def report(db: Sql, by: Grouping, since: str, until: str = "9999") -> list[Spend]:
    """Days are inclusive."""
    column = _COLUMNS[by]
    name = "max(author_name)" if by == "person" else column
    order = "day" if by == "day" else "sum(cost_usd) DESC, sum(prompt_tokens) DESC"
    query = (
        f"SELECT {column}, {name}, {_TOTALS} FROM ledger WHERE day BETWEEN ? AND ?"
        f" GROUP BY {column} ORDER BY {order}"
    )
    return [Spend(*row) for row in db.execute(query, (since, until))]


def of_conversation(db: Sql, key: str, since: str) -> Spend:
    query = f"SELECT {_TOTALS} FROM ledger WHERE conversation = ? AND day >= ?"
    return Spend(key, key, *db.execute(query, (key, since)).fetchone())


def mark(db: Sql, name: str, made_by: str = "") -> bool:
    """True the first time."""
    return bool(db.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", (name, made_by)).rowcount)


def marked(db: Sql, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM marks WHERE name = ?", (name,)).fetchone())
