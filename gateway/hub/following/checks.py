"""Reads a pull request's checks, and puts those that have newly failed into one event."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import structlog

from backends.text import paragraphs
from gateway.forge.interface import CheckResult, CheckState, ForgeError, NotFound, RateLimited
from gateway.hub.following import events, logs
from gateway.hub.following.events import Event
from gateway.hub.following.visit import Visit
from gateway.model.runner import RepairTicket
from gateway.store.blockers import Kind
from gateway.text import fenced, one_line, plain, short_commit, visible

# The halves make each wait end between two visits, so a visit that is a little early or late makes
# no difference.
_POLLS_TO_WAIT_FOR_PENDING = 2.5  # so that one commit's failures are told, and fixed, together
_INTERVALS_BETWEEN_SETTLED_READS = 2.5  # a check can still be added, or run again
_MOST_LOGS_READ = 5
_MOST_LOGS_SHOWN = 2
_MOST_CHECKS_SHOWN = 8
_MOST_TICKETS = 20
_MAX_SUMMARY_CHARS = 500

log = structlog.get_logger()


@dataclass(frozen=True)
class Verdict:
    event: Event | None = None
    all_passed: bool = False


@dataclass(frozen=True)
class _Failure:
    check: CheckResult  # masked
    log_lines: list[str]
    fails_on_base: bool


class ChecksReader:
    """For one commit of one pull request. It asks only when there may be something new."""

    def __init__(self, head: str) -> None:
        self.head = head
        # Both are on the monotonic clock.
        self._next_read_at = -math.inf
        self._tell_by: float | None = None  # while failures wait for a pending check

    async def read(self, visit: Visit, polls_between_visits: int) -> Verdict:
        now = visit.context.clock.monotonic()
        poll_seconds = visit.context.settings.pr_poll_seconds
        if now < self._next_read_at:
            return Verdict()
        results = await visit.ask(visit.forge.checks, visit.pull.link.project, self.head)
        states = {result.state for result in results}
        failed = await visit.unheard(
            {
                f"check:{self.head}:{result.name}": result
                for result in results
                if result.state is CheckState.FAILED
            }
        )
        is_pending = CheckState.PENDING in states
        if not failed:
            self._tell_by = None
            may_still_start = not results and polls_between_visits == 1
            if not is_pending and not may_still_start:
                interval = polls_between_visits * poll_seconds
                self._next_read_at = now + _INTERVALS_BETWEEN_SETTLED_READS * interval
            return Verdict(all_passed=states == {CheckState.PASSED})
        if self._tell_by is None:
            self._tell_by = now + _POLLS_TO_WAIT_FOR_PENDING * poll_seconds
        if is_pending and now < self._tell_by:
            return Verdict()
        failures = await _look_into(visit, list(failed.values()))
        return Verdict(_event(visit, tuple(failed), failures))


async def _look_into(visit: Visit, failed: Sequence[CheckResult]) -> list[_Failure]:
    """Read the logs of failed checks. Those that fail on the base branch too come last."""
    on_base = await _failed_on_base(visit)
    mask = visit.context.masker.mask
    failures: list[_Failure] = []
    for check in sorted(failed, key=lambda check: check.name in on_base):
        lines = await _log_lines(visit, check) if len(failures) < _MOST_LOGS_READ else []
        summary = one_line(mask(check.summary), _MAX_SUMMARY_CHARS)
        masked = replace(check, name=mask(check.name), summary=summary, url=mask(check.url))
        failures.append(_Failure(masked, lines, check.name in on_base))
    return failures


async def _failed_on_base(visit: Visit) -> set[str]:
    try:
        results = await visit.ask(visit.forge.checks, visit.pull.link.project, visit.pull.base)
    except NotFound:
        return set()
    return {result.name for result in results if result.state is CheckState.FAILED}


async def _log_lines(visit: Visit, check: CheckResult) -> list[str]:
    """A log that cannot be had does not hold up the notice."""
    if not check.log_id:
        return []
    try:
        text = await visit.ask(visit.forge.log, visit.pull.link.project, check)
    except RateLimited:
        raise
    except ForgeError as error:
        log.info("no log of a failed check", pull_request=visit.pull.link.url, error=str(error))
        return []
    return await asyncio.to_thread(logs.useful_lines, text, visit.context.masker)


def _event(visit: Visit, keys: tuple[str, ...], failures: Sequence[_Failure]) -> Event:
    pull = visit.pull
    count = "A check" if len(failures) == 1 else f"{len(failures)} checks"
    headline = (
        f"**{count} failed on {events.named(pull.link)}** "
        f"at {events.as_code(short_commit(pull.head))}."
    )
    details = [
        _shown(failure, pull.base, with_log=number < _MOST_LOGS_SHOWN)
        for number, failure in enumerate(failures[:_MOST_CHECKS_SHOWN])
    ]
    if len(failures) > _MOST_CHECKS_SHOWN:
        details.append(f"… and {len(failures) - _MOST_CHECKS_SHOWN} more.")
    own = [failure for failure in failures if not failure.fails_on_base]
    return Event(
        keys=keys,
        headline=headline,
        details=paragraphs(*details),
        kind=Kind.CHECK_FAILED if own else None,
        tickets=tuple(_ticket(failure) for failure in own[:_MOST_TICKETS]),
    )


def _shown(failure: _Failure, base: str, *, with_log: bool) -> str:
    check = failure.check
    line = events.linked(plain(check.name), check.url)
    if check.summary:
        line += f": {events.as_prose(check.summary, 200)}"
    if failure.fails_on_base:
        line += f" (it fails on {events.as_code(base)} too, so I leave it alone)"
    excerpt = logs.end_of(failure.log_lines, most_lines=12, most_chars=700) if with_log else ""
    return f"{line}\n{fenced(visible(excerpt))}" if excerpt else line


def _ticket(failure: _Failure) -> RepairTicket:
    check = failure.check
    excerpt = logs.end_of(failure.log_lines, most_lines=80, most_chars=5000)
    our_line = "A check failed on the pull request. Its name and its report follow."
    their_words = [one_line(check.name, 200), check.summary, excerpt]
    return events.ticket(Kind.CHECK_FAILED, our_line, "\n".join(filter(None, their_words)))
