"""The buttons on answers and status messages. `intake/buttons.py` carries out their presses."""

from __future__ import annotations

from gateway.model.actions import Action, Verb
from gateway.model.chat import Button
from gateway.model.turn import Turn

# Notes for someone who presses a button that adds a turn.
ACCEPTED = "On it. The answer will appear here."
ASKED_ALREADY = "Someone has asked for that already."


def stop(turn: Turn) -> Button:
    return Button("Stop", Action(Verb.STOP, turn.reference).encode(), "danger")


def move(turn: Turn) -> Button:
    return Button("Move to another worker", Action(Verb.MOVE, turn.reference).encode())


def continue_turn(turn: Turn) -> Button:
    return Button("Continue", Action(Verb.CONTINUE, turn.reference).encode(), "primary")


def run_mark(turn: Turn) -> str:
    """Tells a button of the turn's latest run from one of an earlier run."""
    return turn.run_id[:8]


def try_again(turn: Turn, label: str = "Try again", after_seconds: int = 0) -> Button:
    return Button(label, _after_failure(Verb.RETRY, turn, after_seconds))


def wait_for_reset(turn: Turn, resets_at: int) -> Button:
    return Button("Wait for the reset", _after_failure(Verb.WAIT, turn, resets_at), "primary")


def continue_on(turn: Turn, backend: str) -> Button:
    return Button(f"Continue on {backend}", _after_failure(Verb.SWITCH, turn, backend))


def _after_failure(verb: Verb, turn: Turn, value: int | str) -> str:
    return Action(verb, turn.reference, f"{run_mark(turn)}:{value}").encode()


def undo(turn: Turn) -> Button:
    return Button("Undo", Action(Verb.UNDO, turn.reference).encode(), is_shortcut=True)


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
