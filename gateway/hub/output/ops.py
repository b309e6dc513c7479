"""What the daemon says of itself in OPS_CHANNEL."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.model.chat import Reply
from gateway.store import marks, outbox
from gateway.store.sql import Sql


def tell_operators(db: Sql, context: HubContext, key: str, text: str) -> None:
    """Once for each key, in the transaction that stores what it tells of."""
    channel = context.settings.ops_channel
    place = context.channel_named(channel) if channel and context.is_daemon else None
    if place and marks.add(db, f"ops:{key}"):
        outbox.add(db, context.owner, posts.for_place(context, place, Reply(text)))
