"""Daily budgets for the install, a channel and a person. Days are UTC."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.settings import Settings
from gateway.store import ledger
from gateway.store.database import Sql

WARN_AT = 0.8


@dataclass(frozen=True)
class DailyBudget:
    key: str  # what `!lift` takes: "install", a channel's id or a person's
    title: str
    limit: float
    spent: float

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def __str__(self) -> str:
        share = f"${self.spent:.2f} of ${self.limit:.2f}"
        return f"{self.title} is at {share}, and resets at 00:00 UTC."


def in_force(db: Sql, settings: Settings, person: str, channel: str) -> list[DailyBudget]:
    of_channel = settings.policy(channel).budget_daily_usd
    candidates = (
        ("install", "The daily budget of this install", settings.budget_daily_usd, "", ""),
        (channel, "This channel's daily budget", of_channel, "", channel),
        (person, "Your daily budget", settings.budget_user_daily_usd, person, ""),
    )
    return [
        DailyBudget(key, title, limit, ledger.spent_today(db, *whose))
        for key, title, limit, *whose in candidates
        if limit is not None and not ledger.marked(db, f"lifted:{ledger.today(db)}:{key}")
    ]


def newly_low(db: Sql, settings: Settings, person: str, channel: str) -> list[DailyBudget]:
    """Each budget comes up here once a day."""
    return [
        budget
        for budget in in_force(db, settings, person, channel)
        if budget.spent >= WARN_AT * budget.limit
        and ledger.mark(db, f"warned:{ledger.today(db)}:{budget.key}")
    ]


def lift(db: Sql, key: str, admin: str) -> None:
    ledger.mark(db, f"lifted:{ledger.today(db)}:{key}", admin)
