"""The `Forge` of a Gitea or Forgejo server."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from urllib.parse import quote

from cachetools import LRUCache

from gateway.clock import REAL_CLOCK, SECOND, Clock
from gateway.forge.gitea import writers
from gateway.forge.gitea.api import GiteaApi, path_of
from gateway.forge.gitea.logs import log_of
from gateway.forge.gitea.payloads import Pull, Remark, Review, Status, Statuses, User
from gateway.forge.interface import (
    CheckResult,
    CheckState,
    Comment,
    CommentKind,
    ForgeRefused,
    Proposal,
    PullRequest,
    PullState,
    RequestCount,
)
from gateway.model.forge import Project, PullRequestLink

# Gitea also calls a pull request "not mergeable" while it is still checking. So a conflict counts
# only once it has been reported for this long.
CONFLICT_SURE_SECONDS = 15
_SETTLING_SECONDS = 2
_MAX_REMEMBERED_FACTS = 4_000
_MAX_ENDED_PAGES = 4  # a repository may have thousands of those
_DRAFT_MARK = re.compile(r"(WIP:|\[WIP\])\s*", re.IGNORECASE)
_JOB_PAGE = re.compile(r"/.*(/actions/runs/\d+/jobs/\d+)")  # as the server's own CI links to it
_CHECK_STATES = {
    "pending": CheckState.PENDING,
    "failure": CheckState.FAILED,
    "error": CheckState.FAILED,
}
_CANCELLED = "Has been cancelled"  # Actions reports such a job as a failure
_VERDICTS = {
    "COMMENT": CommentKind.REMARK,
    "APPROVED": CommentKind.APPROVAL,
    "REQUEST_CHANGES": CommentKind.CHANGES_REQUESTED,
}


class GiteaForge:
    """It opens no drafts: on Gitea a draft is only a mark in the title, and hides any conflict."""

    def __init__(
        self, server: str, token: str, environ: Mapping[str, str], clock: Clock = REAL_CLOCK
    ) -> None:
        """`environ` may name a proxy."""
        self._api = GiteaApi(server, token, environ)
        self._clock = clock
        self._first_seen: LRUCache[str, float] = LRUCache(_MAX_REMEMBERED_FACTS)

    @property
    def requests(self) -> RequestCount:
        return RequestCount(made=self._api.requests_made)

    @property
    def allowance(self) -> None:
        return None

    async def account(self) -> str:
        return (await self._api.call(User, "GET", "/api/v1/user")).login

    async def may_write(self, project: Project, login: str) -> bool | None:
        return await writers.may_write(self._api, project, login)

    async def find(
        self, project: Project, branch: str, *, ended: bool = False
    ) -> PullRequest | None:
        """The server cannot filter by branch, so this reads its list, newest first."""
        path = f"{path_of(project)}/pulls"
        if ended:
            pulls = self._api.items(list[Pull], f"{path}?state=closed", list, _MAX_ENDED_PAGES)
        else:
            pulls = self._api.items(list[Pull], f"{path}?state=open", list)
        async for pull in pulls:
            if pull.head.label == branch and not _is_from_fork(pull):
                return self._pull_request(project, pull)
        return None

    async def get(self, link: PullRequestLink) -> PullRequest:
        pull = await self._api.call(Pull, "GET", _path_of_pull(link))
        return self._pull_request(link.project, pull)

    async def open(
        self, project: Project, branch: str, base: str, proposal: Proposal
    ) -> PullRequest:
        body = {"head": branch, "base": base, "title": proposal.title, "body": proposal.description}
        try:
            pull = await self._api.call(Pull, "POST", f"{path_of(project)}/pulls", body)
        except ForgeRefused:
            if existing := await self.find(project, branch):
                return existing
            raise
        return self._pull_request(project, pull)

    async def retitle(self, link: PullRequestLink, title: str) -> None:
        pull = await self._api.call(Pull, "GET", _path_of_pull(link))
        mark = _DRAFT_MARK.match(pull.title)
        if mark and not _DRAFT_MARK.match(title):
            title = f"{mark[1]} {title}"
        await self._api.call(Pull, "PATCH", _path_of_pull(link), {"title": title})

    async def checks(self, project: Project, ref: str) -> Sequence[CheckResult]:
        path = f"{path_of(project)}/commits/{quote(ref, safe='')}/status"
        statuses = self._api.items(Statuses, path, lambda page: page.statuses)
        return [_check_result(project, status) async for status in statuses]

    async def log(self, project: Project, check: CheckResult) -> str:
        return await log_of(self._api, project, check.log_id) if check.log_id else ""

    async def comments(self, link: PullRequestLink) -> Sequence[Comment]:
        on_the_whole = f"{path_of(link.project)}/issues/{link.number}/comments"
        remarks = await self._api.call(list[Remark], "GET", on_the_whole)
        comments = [_remark(remark, remark.created_at) for remark in remarks]
        reviews_path = f"{_path_of_pull(link)}/reviews"
        async for review in self._api.items(list[Review], reviews_path, list):
            if review.state not in _VERDICTS:  # it is not submitted, or is only asked for
                continue
            if review.comments_count:
                path = f"{reviews_path}/{review.id}/comments"
                for remark in await self._api.call(list[Remark], "GET", path):
                    comments.append(_remark(remark, max(remark.created_at, review.submitted_at)))
            if review.body.strip() or _VERDICTS[review.state] is not CommentKind.REMARK:
                comments.append(_verdict(review))
        return sorted(comments, key=lambda comment: comment.at)

    async def close(self) -> None:
        await self._api.close()

    def _pull_request(self, project: Project, pull: Pull) -> PullRequest:
        return PullRequest(
            link=PullRequestLink(project, pull.number),
            state=_state_of(pull),
            title=pull.title,
            description=pull.body or "",
            is_draft=pull.draft,
            branch=pull.head.label,
            head=pull.head.sha,
            base=pull.base.label,
            is_from_fork=_is_from_fork(pull),
            has_conflict=self._has_conflict(pull),
            revision=self._revision(pull),
        )

    def _has_conflict(self, pull: Pull) -> bool:
        fact = f"{pull.head.sha} does not merge into {pull.base.sha}"
        is_draft = pull.draft or _DRAFT_MARK.match(pull.title)  # older servers lack the field
        if pull.mergeable or is_draft or _state_of(pull) is not PullState.OPEN:
            self._first_seen.pop(fact, None)
            return False
        return self._age_of(fact) >= CONFLICT_SURE_SECONDS

    def _revision(self, pull: Pull) -> str:
        """A reply on a line shows only in `updated_at`, which counts whole seconds.

        So the revision changes once more, when that second has surely passed.
        """
        revision = f"{pull.updated_at.isoformat()} {pull.comments} {pull.review_comments}"
        age = self._age_of(f"{pull.base.repo_id} {pull.number} is at {revision}")
        return revision if age >= _SETTLING_SECONDS else f"{revision} just now"

    def _age_of(self, fact: str) -> float:
        """The seconds since this fact was first asked about."""
        now = self._clock.monotonic()
        return now - self._first_seen.setdefault(fact, now)


def _path_of_pull(link: PullRequestLink) -> str:
    return f"{path_of(link.project)}/pulls/{link.number}"


def _state_of(pull: Pull) -> PullState:
    if pull.merged:
        return PullState.MERGED
    return PullState.OPEN if pull.state == "open" else PullState.CLOSED


def _is_from_fork(pull: Pull) -> bool:
    return pull.head.repo_id != pull.base.repo_id


def _check_result(project: Project, status: Status) -> CheckResult:
    url = status.target_url
    job_page = _JOB_PAGE.fullmatch(url)
    if job_page:
        url = f"{project.url}{job_page[1]}"
    state = _CHECK_STATES.get(status.status, CheckState.PASSED)
    if job_page and status.description == _CANCELLED:
        state = CheckState.PASSED
    return CheckResult(
        name=status.context,
        state=state,
        summary=status.description,
        url=url,
        log_id=job_page[1] if job_page else "",
    )


def _remark(remark: Remark, at: datetime) -> Comment:
    return Comment(
        id=f"comment-{remark.id}",
        author=remark.user.login if remark.user else "",
        text=remark.body,
        at=int(at.timestamp() * SECOND),
        file=remark.path,
        line=remark.position or None,
        url=remark.html_url,
    )


def _verdict(review: Review) -> Comment:
    return Comment(
        id=f"review-{review.id}",
        author=review.user.login if review.user else "",
        text=review.body,
        at=int(review.submitted_at.timestamp() * SECOND),
        kind=_VERDICTS[review.state],
        url=review.html_url,
    )
