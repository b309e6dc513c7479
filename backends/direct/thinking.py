"""Keeps the `<think>` block that opens some models' text out of the stream that people see."""

from backends.answer import without_thinking

_TAGS = ("<think>", "<thinking>")


class ThinkingFilter:
    """Holds back the text of one reply until the answer has clearly begun."""

    def __init__(self) -> None:
        self._held = ""
        self._answering = False

    def add(self, text: str) -> str:
        """Takes the next piece of the reply, and returns what may be shown now."""
        if self._answering:
            return text
        self._held += text
        start = self._held.lstrip()
        may_become_a_tag = any(tag.startswith(start) for tag in _TAGS)
        still_thinking = start.startswith(_TAGS) and "</think" not in start
        if may_become_a_tag or still_thinking:
            return ""
        answer = without_thinking(self._held)
        self._answering = bool(answer)
        return answer

    def rest(self) -> str:
        """Returns what is left to show when the reply ends."""
        return "" if self._answering else without_thinking(self._held)
