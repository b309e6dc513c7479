"""How a run's outcome reads in chat."""

from __future__ import annotations

from collections.abc import Sequence

from backends.types import ErrorKind
from backends.usage import total_usage
from gateway.hub.output import buttons
from gateway.model.chat import Button, Reply
from gateway.model.runner import Job, Outcome
from gateway.model.turn import OriginKind, Turn
from gateway.text import duration, money, one_line, visible

_SHOWN_NAME_CHARS = 50


def answer(
    turn: Turn,
    job: Job,
    outcome: Outcome,
    *,
    seconds: float,
    stop_note: str,
    problems: Sequence[str],
    starts_from: str,
    shortcuts: Sequence[Button],
) -> Reply:
    """The reply for a run that has ended. `problems` are what the agent could not be given.

    `starts_from` is a branch, if the reply is to name that and the repository.
    """
    text = outcome.text
    if not text.strip() and not outcome.files:
        text = "The agent finished without an answer."
    footer = _footer(turn, outcome, seconds, stop_note)
    if starts_from:
        footer = f"{_repository_and_branch(turn, starts_from)} · {footer}"
    offered = (*_buttons(turn, job, outcome), *shortcuts)
    return Reply("\n\n".join([*problems, text]), footer, buttons=offered, files=outcome.files)


def can_continue(outcome: Outcome) -> bool:
    """The agent was cut short by BACKEND_MAX_TURNS, and a person may let it go on."""
    return outcome.error_kind is ErrorKind.MAX_TURNS


def _repository_and_branch(turn: Turn, branch: str) -> str:
    branch = one_line(visible(branch), _SHOWN_NAME_CHARS)
    return f"Repository {one_line(turn.repository, _SHOWN_NAME_CHARS)}, branch {branch}"


def _footer(turn: Turn, outcome: Outcome, seconds: float, stop_note: str) -> str:
    parts = []
    if outcome.stopped:
        parts.append(stop_note)
    elif outcome.is_error:
        parts.append(f"Error {turn.tag}")
    parts += [outcome.backend, duration(seconds)]
    if outcome.charges:
        usage = total_usage(charge.usage for charge in outcome.charges)
        about = "~" if usage.is_estimated else ""
        parts.append(f"{about}{usage.total_tokens:,} tokens")
        parts.append("cost unknown" if usage.cost_usd is None else about + money(usage.cost_usd))
    return " · ".join(part for part in parts if part)


def _buttons(turn: Turn, job: Job, outcome: Outcome) -> tuple[Button, ...]:
    succeeded = not outcome.stopped and not outcome.is_error
    if succeeded and outcome.tickets:
        return (buttons.fix_findings(turn),)
    if succeeded and job is Job.HANDOFF:
        return (buttons.take_back(turn),)
    if can_continue(outcome):
        return (buttons.continue_turn(turn),)
    return ()


def cause(turn: Turn) -> str:
    """Why a turn is there, if nobody in its thread has asked for it."""
    if turn.origin.kind is OriginKind.PULL_REQUEST:
        return "This is an automatic fix for the pull request."
    return ""
