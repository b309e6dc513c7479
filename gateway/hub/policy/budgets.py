"""Daily budgets for the install, a channel and a person. Days are UTC."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gateway.model.turn import Turn
from gateway.settings import Settings
from gateway.store import ledger, marks
from gateway.store.sql import Sql

INSTALL = "install"  # the key of the budget for everything
_WARNING_SHARE = 0.8


@dataclass(frozen=True)
class DailyBudget:
    key: str  # what `lift` takes: INSTALL, a channel's id or a person's
    title: str
    limit: float
    spent: float

    @property
    def left(self) -> float:
        return self.limit - self.spent

    @property
    def warning(self) -> str:
        if self.left > 0:
            return f"**Running low.** {self}"
        return f"**Budget used up.** {self} Until then, new requests need an admin to lift it."

    def __str__(self) -> str:
        share = f"${self.spent:.2f} of ${self.limit:.2f}"
        return f"{self.title} is at {share}, and resets at 00:00 UTC."


def in_force(db: Sql, settings: Settings, turn: Turn) -> list[DailyBudget]:
    """The budgets that a turn counts against, less those that were lifted today."""
    channel = turn.place.channel
    channel_limit = settings.policy(channel).budget_daily_usd
    person_limit = settings.budget_user_daily_usd
    budgets = []
    if settings.budget_daily_usd is not None:
        title = "The daily budget of this install"
        spent = ledger.spent_today(db)
        budgets.append(DailyBudget(INSTALL, title, settings.budget_daily_usd, spent))
    if channel_limit is not None:
        spent = ledger.spent_today(db, channel=channel)
        budgets.append(DailyBudget(channel, "This channel's daily budget", channel_limit, spent))
    if person_limit is not None:
        spent = ledger.spent_today(db, person=turn.requester)
        budgets.append(DailyBudget(turn.requester, "Your daily budget", person_limit, spent))
    return [budget for budget in budgets if not marks.exists(db, _lifted_mark(db, budget.key))]


def tightest(db: Sql, settings: Settings, turn: Turn) -> DailyBudget | None:
    return min(in_force(db, settings, turn), key=lambda budget: budget.left, default=None)


def why_presser_cannot_pay(db: Sql, settings: Settings, turn: Turn, presser: str) -> str:
    """For a button that starts work in this turn's place. Empty if they have budget left."""
    for budget in in_force(db, settings, replace(turn, requester=presser)):
        if budget.key == presser and budget.left <= 0:
            return f"{budget} Someone else can press this, or an admin can `!lift` it."
    return ""


def newly_low(db: Sql, settings: Settings, turn: Turn) -> list[DailyBudget]:
    """The budgets to warn of now. Each is returned once a day as low, and once as used up."""
    low = []
    for budget in in_force(db, settings, turn):
        is_low = budget.spent >= _WARNING_SHARE * budget.limit
        stage = "warned" if budget.left > 0 else "used up"
        if is_low and marks.add(db, f"{stage}:{ledger.today(db)}:{budget.key}"):
            low.append(budget)
    return low


def lift(db: Sql, key: str, admin: str) -> None:
    marks.add(db, _lifted_mark(db, key), admin)


def _lifted_mark(db: Sql, key: str) -> str:
    return f"lifted:{ledger.today(db)}:{key}"
