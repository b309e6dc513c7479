"""Keeps what an agent says between its tool calls, in bounded size."""

from __future__ import annotations

from collections.abc import Callable

from backends.answer import without_thinking
from backends.text import clip
from gateway.model.runner import Passage

PASSAGE_CHARS = 2_000
RUN_CHARS = 100_000
_UNFINISHED_CHARS = 50_000  # far more than is kept, so that no secret is cut before it is masked
_TOO_MUCH = "(What the agent said from here on was not kept.)"


class Passages:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self.kept: list[Passage] = []
        self._mask = mask
        self._unfinished = ""
        self._room = RUN_CHARS

    def add(self, text: str) -> None:
        if len(self._unfinished) < _UNFINISHED_CHARS:
            self._unfinished += text

    def drop_unfinished(self) -> None:
        """Forget the text since the last tool call: it is the answer, or a retry will repeat it."""
        self._unfinished = ""

    def end_before(self, tool_call_id: str) -> None:
        """Keep the text so far as the passage that led to this tool call."""
        text = without_thinking(self._unfinished).strip()
        self._unfinished = ""
        if not text or self._room <= 0:
            return
        text = clip(self._mask(text), PASSAGE_CHARS)
        self._room -= len(text)
        self.kept.append(Passage(tool_call_id, text if self._room > 0 else _TOO_MUCH))
