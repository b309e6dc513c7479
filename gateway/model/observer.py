"""How a terminal follows its turns."""

from __future__ import annotations

from gateway.model.runner import Outcome, Progress
from gateway.model.turn import Turn, TurnResult


class TurnObserver:
    """The hub tells it how turns go. This one does nothing, and a terminal overrides it."""

    def progressed(self, turn: Turn, progress: Progress) -> None:
        pass

    def ended(self, turn: Turn, result: TurnResult, outcome: Outcome | None) -> None:
        """`outcome` is None if no run ended the turn."""
