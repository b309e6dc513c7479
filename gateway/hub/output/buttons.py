"""The buttons on answers and status messages. `intake/buttons.py` carries out their presses."""

from __future__ import annotations

from gateway.model.actions import Action, Verb
from gateway.model.chat import Button
from gateway.model.turn import Turn


def stop(turn: Turn) -> Button:
    return Button("Stop", Action(Verb.STOP, turn.reference).encode(), "danger")


def move(turn: Turn) -> Button:
    return Button("Move to another worker", Action(Verb.MOVE, turn.reference).encode())


def continue_turn(turn: Turn) -> Button:
    return Button("Continue", Action(Verb.CONTINUE, turn.reference).encode(), "primary")


def lift_budget(turn: Turn, budget_key: str) -> Button:
    return Button("Lift for today", Action(Verb.LIFT, turn.reference, budget_key).encode())


def fix_findings(review: Turn) -> Button:
    return Button("Fix these", Action(Verb.FIX, review.reference).encode(), "primary")


def take_back(handoff: Turn) -> Button:
    return Button("Take it back", Action(Verb.RESUME, handoff.reference).encode())


def for_changes(turn: Turn, has_pull_request: bool) -> tuple[Button, ...]:
    labels = {
        Verb.DIFF: "Diff",
        Verb.UNDO: "Undo",
        Verb.PUBLISH: "Update PR" if has_pull_request else "Open PR",
    }
    return tuple(
        Button(label, Action(verb, turn.reference).encode(), is_shortcut=True)
        for verb, label in labels.items()
    )
