"""How commands that run in the background are named to people."""

from __future__ import annotations

from collections.abc import Sequence

from backends.background import TaskState
from gateway.model.runner import Outcome
from gateway.model.turn import OriginKind, Turn
from gateway.text import code, one_line, visible

_MOST_NAMED = 3
_COMMAND_CHARS = 80
_FOOTER_COMMAND_CHARS = 40


def named(commands: Sequence[str]) -> str:
    names = ", ".join(code(one_line(each, _COMMAND_CHARS)) for each in commands[:_MOST_NAMED])
    more = len(commands) - _MOST_NAMED
    return f"{names} and {more} more" if more > 0 else names


def for_footer(outcome: Outcome) -> str:
    """Empty unless the run has left any running."""
    if outcome.stopped:  # they are ended too
        return ""
    count = sum(task.state is not TaskState.CUT_SHORT for task in outcome.left_running)
    if count > 1:
        return f"{count} commands are still running in the background"
    return "a command is still running in the background" if count else ""


def follow_up_for_footer(turn: Turn) -> str:
    """Empty unless the turn is a follow-up, whose first quotation is its command."""
    if turn.origin.kind is not OriginKind.BACKGROUND or not turn.quotes:
        return ""
    command = one_line(visible(turn.quotes[0].text), _FOOTER_COMMAND_CHARS)
    return f"automatic follow-up on “{command}”"
