"""How a run's progress, and its outcome, read in chat."""

from __future__ import annotations

from collections.abc import Sequence

from backends.text import paragraphs
from backends.types import ErrorKind, ToolState, ToolStatus
from backends.usage import total_usage
from gateway.hub.output import buttons
from gateway.model.chat import Button, Reply
from gateway.model.connections import without_connections
from gateway.model.runner import Job, Outcome, Progress, ToolRecord
from gateway.model.turn import OriginKind, Turn
from gateway.text import code, duration, money, one_line, plain, visible

WAITING_FOR_ANSWER = "**Waiting for an answer**"

_SHOWN_TOOL_CALLS = 4
_SHOWN_TAIL_CHARS = 400
_SHOWN_NAME_CHARS = 50
_STATUS_MARKS = {ToolStatus.RUNNING: "…", ToolStatus.DONE: "✓", ToolStatus.FAILED: "✗"}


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


def activity(progress: Progress) -> str:
    """What a running turn is doing, short enough for one message on any platform."""
    if progress.blocked:
        heading = progress.blocked
    elif progress.requests:
        heading = WAITING_FOR_ANSWER
    else:
        heading = f"**{plain(progress.step or 'Working')}**"
    return paragraphs(heading, tool_lines(progress.tools), _quoted_tail(progress.text))


def _quoted_tail(text: str) -> str:
    tail = " ".join(text[-_SHOWN_TAIL_CHARS:].split())
    if not tail:
        return ""
    return f"> …{tail}" if len(text) > _SHOWN_TAIL_CHARS else f"> {tail}"


def tool_lines(records: Sequence[ToolRecord]) -> str:
    """The sub-agents that are at work, however long ago they began, and then the latest tools."""
    subagents = []
    others = []
    for record in without_connections(records):
        if record.call.starts_subagent and record.call.status is ToolStatus.RUNNING:
            subagents.append(record.call)
        else:
            others.append(record.call)

    lines = [tool_line(tool_call) for tool_call in subagents[:_SHOWN_TOOL_CALLS]]
    if len(subagents) > _SHOWN_TOOL_CALLS:
        lines.append(f"… and {len(subagents) - _SHOWN_TOOL_CALLS} more")
    lines += [tool_line(tool_call) for tool_call in others[-_SHOWN_TOOL_CALLS:]]
    return "\n".join(f"- {line}" for line in lines)


def tool_line(tool_call: ToolState) -> str:
    mark = _STATUS_MARKS[tool_call.status]
    if tool_call.starts_subagent:
        return f"{mark} Sub-agent {code(one_line(tool_call.detail, 100) or tool_call.name)}"
    if tool_call.by_subagent:
        mark += " ↳"
    target = tool_call.command or " ".join(tool_call.paths) or tool_call.detail
    description = visible(one_line(f"{tool_call.name} {target}", 100))
    return f"{mark} {code(description)}"
