"""What people have said on a pull request, which GitHub keeps in three lists."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from gateway.clock import SECOND
from gateway.forge.github.api import Api, path_in
from gateway.forge.github.payloads import LineRemark, Page, Remark, Review, Writing
from gateway.forge.interface import Comment, CommentKind
from gateway.model.forge import PullRequestLink

_DELETED_ACCOUNT = "ghost"  # as GitHub shows it
# By a review's state. A pending or dismissed review is no comment.
_KINDS = {
    "COMMENTED": CommentKind.REMARK,
    "CHANGES_REQUESTED": CommentKind.CHANGES_REQUESTED,
    "APPROVED": CommentKind.APPROVAL,
}


async def comments_on(api: Api, link: PullRequestLink) -> list[Comment]:
    pull = path_in(link.project, "pulls", link.number)
    issue = path_in(link.project, "issues", link.number)
    reviews = await api.items(Page[Review], f"{pull}/reviews")
    line_remarks = await api.items(Page[LineRemark], f"{pull}/comments")
    remarks = await api.items(Page[Remark], f"{issue}/comments")

    reviews_by_id = {review.id: review for review in reviews}
    found = [
        *(_comment("comment", remark, remark.created_at) for remark in remarks),
        *(_on_line(remark, reviews_by_id) for remark in line_remarks),
        *(_verdict(review) for review in reviews),
    ]
    return sorted(filter(None, found), key=lambda comment: comment.at)


def _verdict(review: Review) -> Comment | None:
    kind = _KINDS.get(review.state)
    if kind is None or review.submitted_at is None:
        return None
    if kind is CommentKind.REMARK and not review.body.strip():  # it only holds comments on lines
        return None
    return replace(_comment("review", review, review.submitted_at), kind=kind)


def _on_line(remark: LineRemark, reviews: dict[int, Review]) -> Comment | None:
    review = reviews.get(remark.pull_request_review_id or 0)
    if review and review.state == "PENDING":
        return None
    shown_at = remark.created_at
    if review and review.submitted_at:  # it may have been written long before
        shown_at = max(shown_at, review.submitted_at)
    line = remark.line or remark.original_line
    return replace(_comment("line", remark, shown_at), file=remark.path, line=line)


def _comment(list_name: str, writing: Writing, at: datetime) -> Comment:
    return Comment(
        id=f"{list_name}-{writing.id}",
        author=writing.user.login if writing.user else _DELETED_ACCOUNT,
        text=writing.body,
        at=int(at.timestamp()) * SECOND,
        url=writing.html_url,
    )
