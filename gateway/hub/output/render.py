"""How a run's outcome reads in chat."""

from __future__ import annotations

from collections.abc import Sequence

from backends.types import ErrorKind
from backends.usage import total_usage
from gateway.clock import as_datetime
from gateway.hub.output import background, buttons
from gateway.model import silence
from gateway.model.chat import Button, Reply
from gateway.model.runner import NEED_AGENT, OUTAGES, Job, Outcome
from gateway.model.turn import OriginKind, Turn
from gateway.text import duration, money, one_line, utc_time, visible

_SHOWN_NAME_CHARS = 50
_MOST_BACKENDS = 10  # that get a button
# A fix that fails gives its blockers back instead, since they may be outdated by the next run.
_WORTH_ANOTHER_RUN = (Job.PROMPT, Job.REVIEW)
_CAUSES = {
    OriginKind.PULL_REQUEST: "This is an automatic fix for the pull request.",
    OriginKind.ALERT: "This channel's watch has taken up the alert.",
    OriginKind.SCHEDULE: "This is a scheduled run.",
    OriginKind.BACKGROUND: "This follows up on a command that ran in the background.",
}


def answer(
    turn: Turn,
    job: Job,
    outcome: Outcome,
    *,
    seconds: float,
    stop_note: str,
    problems: Sequence[str],
    starts_from: str,
    offers: Sequence[Button],
) -> Reply:
    """The reply for a run that has ended. `problems` are what the agent could not be given.

    `starts_from` is a branch, if the reply is to name that and the repository.
    """
    text = silence.in_plain_words(outcome.text) if turn.may_stay_silent else outcome.text
    if not text.strip() and not outcome.files:
        text = "The agent finished without an answer."
    footer = _footer(turn, job, outcome, seconds, stop_note)
    if starts_from:
        footer = " · ".join(filter(None, [_repository_and_branch(turn, starts_from), footer]))
    offered = (*_buttons(turn, job, outcome), *offers)
    return Reply("\n\n".join([*problems, text]), footer, buttons=offered, files=outcome.files)


def rerun_buttons(turn: Turn, job: Job, outcome: Outcome, *, can_wait: bool) -> tuple[Button, ...]:
    """The buttons that give a turn that has failed another run."""
    if outcome.error_kind is ErrorKind.MAX_TURNS:
        return (buttons.continue_turn(turn),)
    if outcome.stopped or outcome.error_kind not in OUTAGES or job not in _WORTH_ANOTHER_RUN:
        return ()
    elsewhere = [buttons.continue_on(turn, name) for name in outcome.alternatives[:_MOST_BACKENDS]]
    if outcome.error_kind is not ErrorKind.RATE_LIMIT or not can_wait:
        return (buttons.try_again(turn), *elsewhere)
    if outcome.resets_at:
        return (buttons.wait_for_reset(turn, outcome.resets_at), *elsewhere)
    in_an_hour = buttons.try_again(turn, "Try again in an hour", after_seconds=3600)
    return (buttons.try_again(turn), in_an_hour, *elsewhere)


def error_reference(turn: Turn) -> str:
    """The operator finds the turn in the log by this."""
    return f"Reference for the operator: {turn.tag}"


def waiting_for_reset(turn: Turn) -> str:
    moment = as_datetime(turn.not_before)
    return (
        f"**Waiting** for the usage limit to reset. This runs again by itself on "
        f"{utc_time(moment)}. Newer messages here do not wait for it."
    )


def _repository_and_branch(turn: Turn, branch: str) -> str:
    branch = one_line(visible(branch), _SHOWN_NAME_CHARS)
    return f"Repository {one_line(turn.repository, _SHOWN_NAME_CHARS)}, branch {branch}"


def _footer(turn: Turn, job: Job, outcome: Outcome, seconds: float, stop_note: str) -> str:
    parts = [background.follow_up_for_footer(turn)]
    if outcome.stopped:
        parts.append(stop_note)
    if job in NEED_AGENT or outcome.charges:  # else it would read as the work of an agent
        parts += [outcome.backend, duration(seconds)]
    if outcome.charges:
        usage = total_usage(charge.usage for charge in outcome.charges)
        about = "~" if usage.is_estimated else ""
        parts.append(f"{about}{usage.total_tokens:,} tokens")
        parts.append("cost unknown" if usage.cost_usd is None else about + money(usage.cost_usd))
    parts.append(background.for_footer(outcome))
    if outcome.is_error and not outcome.stopped:
        parts.append(error_reference(turn))
    return " · ".join(part for part in parts if part)


def _buttons(turn: Turn, job: Job, outcome: Outcome) -> tuple[Button, ...]:
    succeeded = not outcome.stopped and not outcome.is_error
    if succeeded and outcome.tickets:
        return (buttons.fix_findings(turn),)
    if succeeded and job is Job.HANDOFF:
        return (buttons.take_back(turn),)
    if outcome.needs_confirming and turn.origin.kind is OriginKind.BUTTON:
        return (buttons.undo(turn),)
    return ()


def cause(turn: Turn) -> str:
    """Why a turn is there, if nobody in its thread has asked for it."""
    return _CAUSES.get(turn.origin.kind, "")
