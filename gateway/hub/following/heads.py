"""Whether the commit that the forge shows can be judged yet."""

from __future__ import annotations

from gateway.model.turn import Turn, TurnKind
from gateway.store import pull_requests, queue
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql


def pushing_turns(db: Sql, publishing: Turn) -> list[Turn]:
    """The open turns of its conversation that may push."""
    open_turns = queue.open_turns(db, publishing.owner, publishing.conversation)
    return [turn for turn in open_turns if turn.kind is TurnKind.MEND or turn.command == "pr"]


def is_settled(db: Sql, follow: Follow, head: str) -> bool:
    """Whether the head that the forge shows is current.

    It is not if we have pushed over it since, or if it may be a push of ours that is not stored
    yet.
    """
    if head == follow.head:
        return True
    if head in follow.replaced_heads:
        return False
    publishing = pull_requests.publishing_turn(db, follow)
    return not any(turn.started_at for turn in pushing_turns(db, publishing))
