"""What one call did and spent, to be reported however the call ends."""

from __future__ import annotations

from collections import deque

from backends.types import Usage
from backends.usage import total_usage

MAX_LINES = 500  # the latest are kept
MAX_EXCERPT_CHARS = 500  # of a reply, of a tool call's arguments, or of its result


class CallLog:
    def __init__(self) -> None:
        self.usage: Usage | None = None  # None until the model has replied
        self._lines: deque[str] = deque(maxlen=MAX_LINES)

    def add(self, line: str) -> None:
        self._lines.append(line)

    def add_usage(self, usage: Usage) -> Usage:
        """Returns the new total."""
        self.usage = total_usage([self.usage or Usage(), usage])
        return self.usage

    def text(self) -> str:
        return "\n".join(self._lines)
