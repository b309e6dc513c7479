"""The `Forge` of one GitHub server."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta
from urllib.parse import urlsplit

from cachetools import TTLCache

from backends.text import clip, well_formed
from gateway.clock import REAL_CLOCK, Clock
from gateway.forge.github.api import Api, Dated, path_in
from gateway.forge.github.checks import Checks
from gateway.forge.github.comments import comments_on
from gateway.forge.github.errors import Invalid, NotGranted
from gateway.forge.github.gh import Gh
from gateway.forge.github.logs import log_of
from gateway.forge.github.payloads import ListedPull, Page, Permission, Pull, User
from gateway.forge.interface import (
    Allowance,
    CheckResult,
    Comment,
    NotFound,
    Proposal,
    PullRequest,
    PullState,
    RequestCount,
)
from gateway.model.forge import Project, PullRequestLink
from gateway.text import one_line

_MAX_TITLE_CHARS = 256
_MAX_DESCRIPTION_CHARS = 65_000  # GitHub takes 65,536, and `clip` adds a note
_WRITING_PERMISSIONS = ("admin", "write")
_PERMISSION_SECONDS = 60
_MAX_PERMISSIONS = 1_000
_SETTLING_TIME = timedelta(seconds=2)


class GitHubForge:
    def __init__(self, server: str, env: Mapping[str, str], clock: Clock = REAL_CLOCK) -> None:
        """`env` is the whole environment of `gh`, with the credentials."""
        self._api = Api(Gh(urlsplit(server).netloc, env), clock)
        self._checks = Checks(self._api, clock)
        self._is_app = False
        self._writers: TTLCache[tuple[Project, str], bool] = TTLCache(
            _MAX_PERMISSIONS, _PERMISSION_SECONDS, timer=clock.monotonic
        )

    @property
    def requests(self) -> RequestCount:
        return self._api.requests

    @property
    def allowance(self) -> Allowance | None:
        return self._api.rate_limit.allowance

    async def account(self) -> str:
        if self._is_app:
            return ""
        try:
            return (await self._api.get(User, "user")).login
        except NotGranted:  # only the token of an app's installation is refused this
            self._is_app = True
            return ""

    async def may_write(self, project: Project, login: str) -> bool:
        may_write = self._writers.get((project, login))
        if may_write is None:
            may_write = await self._permission(project, login) in _WRITING_PERMISSIONS
            self._writers[project, login] = may_write
        return may_write

    async def _permission(self, project: Project, login: str) -> str | None:
        path = path_in(project, "collaborators", login, "permission")
        try:
            return (await self._api.get(Permission, path)).permission
        except NotFound:  # some bots comment under a name that is no account's
            return None

    async def find(
        self, project: Project, branch: str, *, ended: bool = False
    ) -> PullRequest | None:
        """GitHub filters by `OWNER:BRANCH`, so the owner is first read from any pull request.

        Our own name for the owner would not do: it is in lower case, and is out of date if the
        repository has moved.
        """
        path = path_in(project, "pulls")
        state = "closed" if ended else "open"
        newest = await self._api.get(Page[ListedPull], f"{path}?state={state}&per_page=1")
        if not newest.items:
            return None
        head = f"{newest.items[0].base.repo.owner.login}:{branch}"
        pulls = await self._api.items(Page[ListedPull], path, state=state, head=head)
        for pull in pulls:
            if pull.head.ref == branch and not pull.is_from_fork:
                return await self.get(PullRequestLink(project, pull.number))
        return None

    async def get(self, link: PullRequestLink) -> PullRequest:
        path = path_in(link.project, "pulls", link.number)
        return _pull_request(link.project, await self._api.get_dated(Pull, path))

    async def open(
        self, project: Project, branch: str, base: str, proposal: Proposal
    ) -> PullRequest:
        fields = {
            "head": branch,
            "base": base,
            "title": _title(proposal.title),
            "body": clip(well_formed(proposal.description), _MAX_DESCRIPTION_CHARS),
        }
        try:
            return _pull_request(project, await self._create(project, fields))
        except Invalid:
            if existing := await self.find(project, branch):
                return existing
            raise

    async def _create(self, project: Project, fields: Mapping[str, str]) -> Dated[Pull]:
        path = path_in(project, "pulls")
        try:
            return await self._api.write(Pull, "POST", path, {**fields, "draft": True})
        except Invalid as refusal:
            if "draft pull requests" not in refusal.reason.lower():
                raise
        return await self._api.write(Pull, "POST", path, fields)

    async def retitle(self, link: PullRequestLink, title: str) -> None:
        path = path_in(link.project, "pulls", link.number)
        await self._api.write(Pull, "PATCH", path, {"title": _title(title)})

    async def checks(self, project: Project, ref: str) -> Sequence[CheckResult]:
        return await self._checks.of(project, ref)

    async def log(self, project: Project, check: CheckResult) -> str:
        return await log_of(self._api, project, check.log_id)

    async def comments(self, link: PullRequestLink) -> Sequence[Comment]:
        return await comments_on(self._api, link)

    async def close(self) -> None:
        """Each request has its own process, so nothing stays open."""


def _title(title: str) -> str:
    return one_line(well_formed(title), _MAX_TITLE_CHARS)


def _pull_request(project: Project, answer: Dated[Pull]) -> PullRequest:
    pull = answer.value
    state = _state(pull)
    return PullRequest(
        link=PullRequestLink(project, pull.number),
        state=state,
        title=pull.title,
        description=pull.body or "",
        is_draft=pull.draft,
        branch=pull.head.ref,
        head=pull.head.sha,
        base=pull.base.ref,
        is_from_fork=pull.is_from_fork,
        has_conflict=state is PullState.OPEN and pull.mergeable is False,
        revision=_revision(answer),
    )


def _state(pull: Pull) -> PullState:
    if pull.merged:
        return PullState.MERGED
    return PullState.OPEN if pull.state == "open" else PullState.CLOSED


def _revision(answer: Dated[Pull]) -> str:
    """A value that changes whenever there may be a new comment or review.

    A review shows only in `updated_at`, which counts whole seconds. While another may still come in
    the same second, the value is random, so that the next visit looks again.
    """
    pull = answer.value
    if answer.date and answer.date.timestamp() < (pull.updated_at + _SETTLING_TIME).timestamp():
        return uuid.uuid4().hex
    return f"{pull.updated_at.isoformat()} {pull.comments} {pull.review_comments}"
