"""Spend by repository, and what came of it: pull requests opened and merged.

Pruning keeps all that this reads. Periods are whole days, as in the ledger, and include both ends.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass

from gateway.store.ledger import TOTALS, Spend
from gateway.store.sql import Sql

NO_REPOSITORY = "(workspace)"  # how a report shows the plain workspaces


@dataclass(frozen=True, kw_only=True)
class RepositorySpend(Spend):
    """Its key is the repository's name, and is empty for all plain workspaces together."""

    pull_requests_opened: int
    pull_requests_merged: int


@dataclass(frozen=True, kw_only=True)
class PullRequestSpend(Spend):
    """All that went into a merged pull request, however long ago. Its key is its address."""

    repository: str
    conversation: str
    merged_on: str


def by_repository(db: Sql, since: str, until: str = "9999") -> list[RepositorySpend]:
    """The dearest comes first."""
    rows = db.execute(
        f"SELECT repository AS key, repository AS name, {TOTALS} FROM"
        " (SELECT ledger.*, repository FROM ledger JOIN turns ON turns.id = turn"
        "  WHERE day BETWEEN ? AND ?)"
        " GROUP BY repository ORDER BY sum(cost_usd) DESC, sum(prompt_tokens) DESC",
        (since, until),
    )
    spends = {row["key"]: Spend(**row) for row in rows}
    opened = _count(db, "opened_by_us", "first_pushed_at", since, until)
    merged = _count(db, "state = 'merged'", "ended_at", since, until)
    for name in sorted((opened | merged).keys() - spends.keys()):
        spends[name] = _nothing_spent(name)
    return [
        RepositorySpend(
            **asdict(spend), pull_requests_opened=opened[name], pull_requests_merged=merged[name]
        )
        for name, spend in spends.items()
    ]


# A conversation's turns in a repository are divided by time among its pull requests there, so that
# no turn counts twice. The newest pull request gets the turns up to its merge. An earlier one gets
# those up to its last push, since later work went into the next one. For the newest, `lead` and
# therefore `min` are NULL.
_IN_TURN = "PARTITION BY conversation, repository ORDER BY first_pushed_at, id"
_MERGED = f"""
    WITH ends AS (
        SELECT *, ifnull(
            min(last_pushed_at, lead(first_pushed_at) OVER ({_IN_TURN})), ended_at
        ) AS share_end
        FROM pull_requests
    ), shares AS (
        SELECT url, repository, conversation, state, ended_at, share_end,
            lag(share_end, 1, 0) OVER ({_IN_TURN}) AS share_start,
            date(ended_at / 1000000, 'unixepoch') AS merged_on
        FROM ends
    )
    SELECT * FROM shares WHERE state = 'merged' AND merged_on BETWEEN ? AND ? ORDER BY ended_at DESC
"""
_TOTALS_OF_SHARE = f"""
    SELECT {TOTALS} FROM ledger
    WHERE conversation = :conversation AND EXISTS (
        SELECT 1 FROM turns WHERE id = ledger.turn AND repository = :repository
            AND started_at > :share_start AND started_at <= :share_end
    )
"""


def merged_pull_requests(db: Sql, since: str, until: str = "9999") -> list[PullRequestSpend]:
    """The latest comes first."""
    spends = []
    for merged in db.execute(_MERGED, (since, until)).fetchall():
        totals = db.execute(_TOTALS_OF_SHARE, dict(merged)).fetchone()
        spend = Spend(key=merged["url"], name=merged["url"], **totals)
        spends.append(
            PullRequestSpend(
                **asdict(spend if spend.turns else _nothing_spent(merged["url"])),
                repository=merged["repository"],
                conversation=merged["conversation"],
                merged_on=merged["merged_on"],
            )
        )
    return spends


def _count(db: Sql, condition: str, time_column: str, since: str, until: str) -> Counter[str]:
    """Pull requests, by their repository."""
    rows = db.execute(
        f"SELECT repository FROM pull_requests WHERE {condition}"
        f" AND date({time_column} / 1000000, 'unixepoch') BETWEEN ? AND ?",
        (since, until),
    )
    return Counter(row["repository"] for row in rows)


def _nothing_spent(key: str) -> Spend:
    return Spend(
        key=key,
        name=key,
        turns=0,
        prompt_tokens=0,
        completion_tokens=0,
        cost_usd=0.0,
        unpriced_calls=0,
    )
