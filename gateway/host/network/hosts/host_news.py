"""What the agent has yet to be told about the hosts that it tried to reach.

The proxy's refusal says why, but curl, git and uv do not print that text. So the agent is told in a
prompt.
"""

from __future__ import annotations

from gateway.host.network.hosts.verdicts import WITHDRAWN
from gateway.model.runner import ToolRecord

_MAX_REFUSALS = 20  # that are told in one run, besides those on cards
_INTRODUCTION = "The sandbox's proxy lets only allowed hosts through. This is what it did:"
_NOW_ALLOWED = "is allowed now. If a command failed for want of it, run that again."


class HostNews:
    """Collects one line for each host. A `target` is the host as `target_of` names it."""

    def __init__(self) -> None:
        self._lines: dict[str, str] = {}
        self._missed: set[str] = set()  # a connection stopped waiting while the card was open
        self._awaited: set[str] = set()  # the agent's call ended while the card was open
        self._refused: set[str] = set()

    @property
    def has_any(self) -> bool:
        return bool(self._lines)

    def missed(self, target: str) -> None:
        self._missed.add(target)

    def awaited(self, target: str) -> None:
        self._awaited.add(target)

    def card_allowed(self, target: str) -> None:
        if target in self._missed | self._awaited:
            self._lines[target] = _NOW_ALLOWED

    def card_denied(self, target: str, reason: str) -> None:
        if target in self._missed | self._awaited:
            self._add_refusal(target, reason)

    def connected(self, target: str) -> None:
        """A retry has got through, so the agent needs no word of what went before."""
        if target not in self._awaited:
            self._lines.pop(target, None)

    def refused(self, target: str, reason: str) -> None:
        """Each refusal is told once, however often the host is tried."""
        if target not in self._refused and len(self._refused) < _MAX_REFUSALS:
            self._add_refusal(target, reason)

    def from_earlier_run(self, card: ToolRecord) -> None:
        """Tell what became of a card that an earlier run of the turn opened."""
        (destination,) = card.call.paths
        if card.verdict == "allowed":
            self._lines[destination] = _NOW_ALLOWED
        elif card.verdict == "denied" and card.by != WITHDRAWN:
            self._lines[destination] = "was refused, and stays so for this turn."
        else:
            self._lines[destination] = "has not been allowed yet. Connect again to ask for it."

    def take(self) -> str:
        """The news, for a prompt. Empty if there is none."""
        lines = [f"- {target} {line}" for target, line in self._lines.items()]
        self._lines.clear()
        return "\n".join([_INTRODUCTION, *lines]) if lines else ""

    def _add_refusal(self, target: str, reason: str) -> None:
        self._refused.add(target)
        self._lines[target] = f"was refused: {reason}."
