"""What the agent has yet to be told about hosts. curl, git and uv hide the text of a refusal."""

from __future__ import annotations

from gateway.model.runner import ToolRecord

_MAX_LINES = 20
_INTRODUCTION = (
    "Your sandbox reaches the network through a proxy, which lets only allowed hosts through. "
    "This is what it did:"
)
_NOW_ALLOWED = "is allowed now. If a command failed for want of it, run that again."


class HostNews:
    """Hosts are named by their target, as on their cards."""

    def __init__(self) -> None:
        self._lines: dict[str, str] = {}
        self._given_up: set[str] = set()  # while its card was open
        self._told_refusals: set[str] = set()

    def gave_up(self, target: str) -> None:
        """A connection has stopped waiting, so its command will not see the card's answer."""
        self._given_up.add(target)

    def allowed(self, target: str) -> None:
        if target in self._given_up:
            self._lines[target] = _NOW_ALLOWED

    def denied(self, target: str, reason: str) -> None:
        if target in self._given_up:
            self.refused(target, reason)

    def connected(self, target: str) -> None:
        """A retry has got through, so the agent needs no word of what went before."""
        self._lines.pop(target, None)

    def refused(self, target: str, reason: str) -> None:
        """Each refusal is told once, however often the host is tried."""
        if target not in self._told_refusals and len(self._lines) < _MAX_LINES:
            self._told_refusals.add(target)
            self._lines[target] = f"was refused: {reason}."

    def from_earlier_run(self, card: ToolRecord) -> None:
        (destination,) = card.call.paths
        if card.verdict == "allowed":
            self._lines[destination] = _NOW_ALLOWED
        elif card.verdict == "denied" and card.by != "withdrawn":
            self._lines[destination] = "was refused, and stays so for this turn."
        else:
            self._lines[destination] = "has not been allowed yet. Connect again to ask for it."

    def take(self) -> str:
        """The news, for a prompt. Empty if there is none."""
        lines = [f"- {target} {line}" for target, line in self._lines.items()]
        self._lines.clear()
        return "\n".join([_INTRODUCTION, *lines]) if lines else ""
