"""What the main model has yet to see. If it ends its turn before it has, it must be woken."""

from __future__ import annotations


class Backlog:
    """What is waiting for the main model: texts that we hold, and news that Codex holds.

    Codex gives its part to the model at the next step, which is one model request. It does not say
    when that has happened, so we count the steps that the model finishes.
    """

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._steps_to_catch_up = 0

    def is_empty(self) -> bool:
        return not self._texts and self._steps_to_catch_up == 0

    def add_text(self, text: str) -> None:
        self._texts.append(text)

    def note_subagent_result(self) -> None:
        """A sub-agent's result has come. The step under way began without it, so it needs two."""
        self._steps_to_catch_up = 2

    def note_steered_message(self) -> None:
        """A message has joined the running turn, and needs one more step to be seen.

        If the turn ends first, Codex only stores the message.
        """
        self._steps_to_catch_up = max(1, self._steps_to_catch_up)

    def note_finished_step(self) -> None:
        self._steps_to_catch_up = max(0, self._steps_to_catch_up - 1)

    def take(self) -> list[str]:
        """Empties the backlog, for a new turn. Codex adds what it holds to the texts returned."""
        texts = self._texts
        self._texts = []
        self._steps_to_catch_up = 0
        return texts
