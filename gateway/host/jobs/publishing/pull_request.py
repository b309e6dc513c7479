"""Finds the conversation's pull request on the forge, and opens one after a push."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote

import structlog

from backends.text import paragraphs
from gateway.forge.addresses import new_request_url
from gateway.forge.interface import Forge, ForgeError, Proposal, PullRequest, PullState
from gateway.host.jobs.context import JobContext
from gateway.host.jobs.memo import Memo
from gateway.host.jobs.publishing.proposal.text import CREDIT, leaves_block_open
from gateway.host.jobs.publishing.proposal.writer import chosen_title
from gateway.host.jobs.publishing.remote import push_url
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.model.forge import Project, PullRequestLink
from gateway.model.quotation import plain_name
from gateway.text import escaped, one_line

log = structlog.get_logger()

_MAX_REASON_CHARS = 400
_HOW_TO_FOLLOW = "Once it is open, send `!pr` again to have it followed."
_NO_FORGE = "The remote is on no GitHub, Gitea or Forgejo server that is set up here."

# Stored before the forge is asked, so that a run after a kill knows that this turn opened it.
_IS_OPENING = Memo("opening", bool)


@dataclass(frozen=True)
class Opened:
    link: PullRequestLink | None  # None if a person has to open it
    is_new: bool  # this turn opened it
    sentence: str  # for the reply


async def current(context: JobContext, checkout: OwnCheckout, branch: str) -> PullRequest | None:
    """The conversation's latest pull request, open or ended. None if the forge cannot be asked."""
    publishing = context.spec.publishing
    try:
        known = None
        if link := publishing.pull_request:
            known = await context.forges.of(link.project).get(link)
            if known.state is PullState.OPEN:
                return known
        # A person may have opened one, or we did before the hub kept their links.
        return await _find(context, checkout, branch) or known
    except ForgeError as error:
        log.warning("could not look up a pull request", error=str(error))
        return None


async def last_ended(context: JobContext, checkout: OwnCheckout, branch: str) -> PullRequest | None:
    """The last ended pull request from a branch of this name, perhaps someone else's."""
    try:
        return await _find(context, checkout, branch, ended=True)
    except ForgeError as error:
        log.warning("could not look up a pull request", error=str(error))
        return None


async def open_or_update(
    context: JobContext,
    checkout: OwnCheckout,
    *,
    branch: str,
    base: str,
    proposal: Proposal,
    diffstat: str = "",
) -> Opened:
    """Call this once `branch` is pushed. The diffstat takes a missing description's place."""
    urls = await _remote_urls(checkout)
    key = (context.spec.turn_id, branch)
    try:
        project = await _project(context, urls)
        if not project:
            return _left_to_people(urls, branch, base, _NO_FORGE)
        forge = context.forges.of(project)
        found = await forge.find(project, branch)
        if found and not _IS_OPENING.get(context, key):
            return await _update(context, forge, found, proposal)
        if not found:
            _IS_OPENING.put(context, key, True)
            body = _body(context, proposal.description or diffstat)
            found = await forge.open(project, branch, base, Proposal(proposal.title, body))
    except ForgeError as error:
        return _after_failure(context, urls, branch, base, error)
    kind = "a draft" if found.is_draft else "a pull request"
    return Opened(found.link, True, f"Opened {kind}: {found.link.url}")


async def _find(
    context: JobContext, checkout: OwnCheckout, branch: str, *, ended: bool = False
) -> PullRequest | None:
    """None also if the remote is on no forge. Raises `ForgeError`."""
    project = await _project(context, await _remote_urls(checkout))
    if not project:
        return None
    return await context.forges.of(project).find(project, branch, ended=ended)


async def _update(
    context: JobContext, forge: Forge, pull_request: PullRequest, proposal: Proposal
) -> Opened:
    """People may have edited its text, so only `!pr TITLE` changes any of that."""
    link = pull_request.link
    sentence = f"Updated {link.url}"
    if chosen_title(context.spec) and proposal.title != pull_request.title:
        try:
            await forge.retitle(link, proposal.title)
            sentence = f"Retitled {link.url}"
        except ForgeError as error:
            sentence += f"\nIts title could not be changed. {_reason(context, error)}"
    return Opened(link, False, sentence)


def _body(context: JobContext, description: str) -> str:
    credit = f"{CREDIT} {escaped(plain_name(context.spec.author))}"
    if url := context.spec.publishing.thread_url:
        credit += f", in [this thread]({quote(url, safe=':/?&=%@#')})"
    if leaves_block_open(description):
        return context.masker.mask(paragraphs(credit, description))
    return context.masker.mask(paragraphs(description, credit))


def _after_failure(
    context: JobContext, urls: list[str], branch: str, base: str, error: ForgeError
) -> Opened:
    reason = _reason(context, error)
    if link := context.spec.publishing.pull_request_of(branch):
        return Opened(link, False, f"That is the branch of {link.url}\n{reason}")
    return _left_to_people(urls, branch, base, f"{reason} {_HOW_TO_FOLLOW}")


def _left_to_people(urls: list[str], branch: str, base: str, reason: str) -> Opened:
    """The result when we cannot open one, with the page on which a person can, if we know it."""
    for url in urls:
        if page := new_request_url(url, branch, base):
            return Opened(None, False, f"Open a pull request from that branch: {page}\n{reason}")
    return Opened(None, False, f"Open a pull request from that branch. {reason}")


def _reason(context: JobContext, error: ForgeError) -> str:
    return one_line(context.masker.mask(str(error)), _MAX_REASON_CHARS)


async def _project(context: JobContext, urls: list[str]) -> Project | None:
    for url in urls:
        if project := await context.forges.project_of(url):
            return project
    return None


async def _remote_urls(checkout: OwnCheckout) -> list[str]:
    """Where a push goes, and the address before any `insteadOf`. Either may name the forge."""
    remote = (await checkout.default_branch()).remote
    urls = [
        await push_url(checkout, remote),
        await checkout.main.query("config", f"remote.{remote}.url"),
    ]
    return list(dict.fromkeys(without_credentials(url) for url in urls if url))
