"""Has the agent write a pull request's title and description, read-only and in a new session."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from backends.text import clip
from backends.types import Access, BackendError
from gateway.forge.interface import Proposal
from gateway.host.agent.assignment import Assignment, Purpose
from gateway.host.agent.prompt_text import TITLE_FORM
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.memo import Memo
from gateway.host.jobs.publishing.proposal.reading import read_proposal
from gateway.host.jobs.publishing.proposal.template import pull_request_template
from gateway.host.jobs.publishing.proposal.text import as_description, as_title
from gateway.host.workspace.changes.change import Change
from gateway.model.runner import Job, RunSpec
from gateway.text import one_line

_MAX_DIFF_CHARS = 60_000
_MAX_REASON_CHARS = 200
_FOR_PULL_REQUEST = "Write the title and the description of a pull request for these changes."
_FOR_UPDATE = (
    "These changes are added to a pull request that is open already. Write the message of their "
    "commit, and cover only them: its subject as the title, and a few lines as the description."
)
# By the kind of a ticket.
_FIXES = {"check_failed": "fix a failed check", "review": "address a review"}

_PROPOSAL = Memo("proposal", Proposal)


class _NotWritten(Exception):
    """The message tells the thread why."""


async def propose(
    context: JobContext, changes: Sequence[Change], *, is_update: bool = False
) -> Proposal:
    """A title and a description for the changes. For an update, their commit's message.

    It is stored, so that a run after a restart shows the same card while the changes are the same.
    """
    key = (context.spec.turn_id, changes, is_update)
    if stored := _PROPOSAL.get(context, key):
        return stored
    try:
        written = await _ask_agent(context, changes, is_update)
    except (_NotWritten, BackendError, HostError) as error:
        reason = one_line(context.masker.mask(str(error)), _MAX_REASON_CHARS)
        context.progress.notice(f"This gets a plain title and no description. {reason}")
        proposal = Proposal(plain_title(context), "")
    else:
        title = plain_title(context) if chosen_title(context.spec) else as_title(written.title)
        proposal = Proposal(title, as_description(written.description))
    with suppress(HostError):  # a restart would then cost another call, and another card
        _PROPOSAL.put(context, key, proposal)
    return proposal


def fix_message(spec: RunSpec) -> Proposal:
    """A fixed message for a fix's commit.

    The agent does not write it, since nobody may see it before the push, and some words in a
    message make a forge act.
    """
    kinds = {ticket.kind for ticket in spec.tickets}
    done = " and ".join(words for kind, words in _FIXES.items() if kind in kinds)
    return Proposal(done.capitalize() or "Mend the pull request", "")


def chosen_title(spec: RunSpec) -> str:
    """The text after `!pr`."""
    return spec.text.strip() if spec.job is Job.PUBLISH else ""


def plain_title(context: JobContext) -> str:
    """The first line of the run's own text, or else of the earliest request that we have."""
    candidates = [context.spec.text, *(turn.request for turn in context.spec.history)]
    texts = [text.strip() for text in candidates if text.strip()]
    text = texts[0] if texts else "Changes made from chat"
    return as_title(context.masker.mask(text).splitlines()[0])


async def _ask_agent(context: JobContext, changes: Sequence[Change], is_update: bool) -> Proposal:
    """The agent's proposal, with secrets masked. Raises `_NotWritten` if it gave none."""
    spec = _writers_spec(context)
    context.progress.step("Describing the changes")
    assignment = Assignment(
        text=_FOR_UPDATE if is_update else _FOR_PULL_REQUEST,
        author=spec.author,
        purpose=Purpose.DESCRIBE,
        changes=await _diff(context, changes),
        template=None if is_update else await asyncio.to_thread(pull_request_template, context),
    )
    driver = context.driver(await context.backends.get(spec.backend), spec)
    try:
        result = await driver.ask(assignment)
    finally:
        await driver.release()
    await context.progress.regain_slot()

    if result.is_error:
        raise _NotWritten(f"The agent wrote none. {driver.explain(result)}")
    answer = await asyncio.to_thread(context.masker.mask, result.response_text)
    written = read_proposal(answer)
    if not written or _only_repeats(written.title, assignment):
        raise _NotWritten("The agent's answer had no title in it.")
    return written


def _only_repeats(title: str, assignment: Assignment) -> bool:
    """A small model may give back the request, or the form that it was to fill in."""
    return assignment.text.partition(".")[0] in title or TITLE_FORM in title


def _writers_spec(context: JobContext) -> RunSpec:
    """The run's spec, read-only and without the conversation's session."""
    spec = context.spec
    access = spec.access.within(Access.READ_ONLY)
    return replace(spec, access=access, sessions=(), interrupted=None, answers=())


async def _diff(context: JobContext, changes: Sequence[Change]) -> str:
    """The list of files comes first, so that it is there even if the patch is cut."""
    patch = await context.workspace.checkpoints.diff(changes, "--stat=160,120,200", "--patch")
    text = await asyncio.to_thread(context.masker.mask, patch.decode(errors="replace"))
    return clip(text, _MAX_DIFF_CHARS)
