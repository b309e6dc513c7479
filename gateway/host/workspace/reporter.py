"""How work on a directory tells the thread what it is doing."""

from typing import Protocol


class Reporter(Protocol):
    """The two methods of `RunProgress` that this package needs."""

    def step(self, text: str) -> None:
        """Say what the run is doing now."""

    def notice(self, text: str) -> None:
        """Post a remark to the thread."""
