"""What a run is told of its conversation's pull request, and what is kept of its push."""

from __future__ import annotations

from gateway.model.publishing import Published, Publishing
from gateway.model.turn import Turn
from gateway.settings import Settings
from gateway.store import conversations
from gateway.store.sql import Sql


def publishing_for(db: Sql, settings: Settings, turn: Turn) -> Publishing:
    """All but the thread's address, which `chat_context.py` adds."""
    conversation = conversations.get(db, turn.conversation)
    return Publishing(
        branch=conversation.forge_branch,
        base=conversation.base_branch,
        pull_request=conversation.pull_request,
        covered_fixes=settings.repair_rounds if settings.pr_follow == "fix" else 0,
    )


def record_push(db: Sql, turn: Turn, published: Published) -> None:
    conversations.tie_to_branch(
        db, turn.conversation, published.branch, published.base, published.pull_request
    )
