"""What a run is told of its conversation's pull request, and what is kept of its push."""

from __future__ import annotations

from gateway.model.forge import PullRequestLink
from gateway.model.publishing import Published, Publishing
from gateway.model.runner import Quote, RepairTicket, ticket_place
from gateway.model.turn import OriginKind, Turn
from gateway.settings import Settings
from gateway.store import blockers, conversations, fixes, pull_requests, turns
from gateway.store.conversations import Conversation
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql

_OUR_BRANCHES = "threadhand/"


def publishing_for(db: Sql, settings: Settings, turn: Turn) -> Publishing:
    """All but the thread's address, which `chat_context.py` adds."""
    conversation = conversations.get(db, turn.conversation)
    return Publishing(
        branch=conversation.forge_branch,
        base=conversation.base_branch,
        pull_request=conversation.pull_request,
        has_ended=bool(pull_requests.ending_of(db, conversation.pull_request)),
        covered_fixes=_most_covered_fixes(settings),
        is_covered=_is_covered(db, settings, turn, conversation.pull_request),
    )


def unseen_blockers(db: Sql, conversation: Conversation, backend: str) -> tuple[Quote, ...]:
    """Blockers that the thread has heard of and the agent has not. People may ask about them."""
    link = conversation.pull_request
    follow = pull_requests.find(db, link) if link else None
    if not follow or pull_requests.publishing_turn(db, follow).conversation != conversation.key:
        return ()
    since = 0
    if backend in conversations.sessions(db, conversation.key):
        since = turns.start_of_last_answered_request(db, conversation.key)
    author = f"pull request {follow.link.number}"
    return tuple(
        Quote(author, _ticket_with_place(ticket), by_guest=True)
        for blocker in blockers.offered_since(db, follow, since)
        for ticket in blocker.tickets
    )


def record_push(db: Sql, turn: Turn, published: Published) -> None:
    """Tie the conversation to the pushed branch, and follow its pull request."""
    link = published.pull_request or _followed_link(db, turn, published.branch)
    conversations.tie_to_branch(db, turn.conversation, published.branch, published.base, link)
    if link:
        # A turn that is run again after a crash finds the pull request that it opened before.
        is_ours = published.is_new or published.branch.startswith(_OUR_BRANCHES)
        follow = pull_requests.begin(db, turn, link, published.commit, opened_by_us=is_ours)
        pull_requests.record_push(db, follow, turn, published)


def follow_from(db: Sql, turn: Turn, link: PullRequestLink, head: str = "") -> None:
    """The turn's conversation starts from this pull request. Only the first call counts."""
    if not pull_requests.was_followed_by(db, link, turn.conversation):
        pull_requests.begin(db, turn, link, head, opened_by_us=False)


def covered_fixes(settings: Settings, follow: Follow) -> int:
    """How many the latest approval covers: what its card said, unless the settings say less."""
    return min(follow.covered_fixes, _most_covered_fixes(settings))


def _ticket_with_place(ticket: RepairTicket) -> str:
    return f"{ticket.message}\nAt {ticket_place(ticket)}" if ticket.file else ticket.message


def _most_covered_fixes(settings: Settings) -> int:
    return settings.repair_rounds if settings.pr_follow == "fix" else 0


def _is_covered(db: Sql, settings: Settings, turn: Turn, link: PullRequestLink | None) -> bool:
    if turn.origin.kind is not OriginKind.PULL_REQUEST or not link:
        return False
    follow = pull_requests.find(db, link)
    if not follow:
        return False
    publishing = pull_requests.publishing_turn(db, follow)
    if publishing.conversation != turn.conversation:
        return False
    others = [
        fix
        for fix in fixes.unasked(db, follow, publishing)
        if fix.started_at > follow.approved_at and fix.turn_id != turn.id
    ]
    return len(others) < covered_fixes(settings, follow)


def _followed_link(db: Sql, turn: Turn, branch: str) -> PullRequestLink | None:
    """For a host that could push, but could not reach the forge to learn of the pull request."""
    conversation = conversations.get(db, turn.conversation)
    link = conversation.pull_request
    if link and conversation.forge_branch == branch and pull_requests.find(db, link):
        return link
    return None
