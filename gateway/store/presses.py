"""The turns that came from a button which can be pressed more than once."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.actions import Verb
from gateway.model.turn import Turn
from gateway.store.sql import Sql
from gateway.store.turns import IS_OPEN


@dataclass(frozen=True, kw_only=True)
class EarlierPress:
    at: int
    is_open: bool
    had_card: bool
    has_changed_files: bool


def key(answer: Turn, verb: Verb, number: int) -> str:
    """The key for the origin of a turn that comes from this press of the button."""
    return f"{_prefix(answer, verb)}{number}"


def of_button(db: Sql, answer: Turn, verb: Verb) -> list[EarlierPress]:
    rows = db.execute(
        f"SELECT at, {IS_OPEN} AS is_open, changed != '[]' AS has_changed_files,"
        " EXISTS (SELECT 1 FROM approvals WHERE turn = turns.id) AS had_card"
        " FROM turns WHERE platform = ? AND channel = ? AND message_id GLOB ?",
        (answer.place.platform, answer.place.channel, f"{_prefix(answer, verb)}*"),
    )
    return [
        EarlierPress(
            at=row["at"],
            is_open=bool(row["is_open"]),
            had_card=bool(row["had_card"]),
            has_changed_files=bool(row["has_changed_files"]),
        )
        for row in rows
    ]


def _prefix(answer: Turn, verb: Verb) -> str:
    return f"{answer.reference}+{verb}+"
