"""Posts to OPS_CHANNEL. Anyone there reads them, so they hold no words of any request."""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.model.chat import Place, Reply
from gateway.store import marks, outbox
from gateway.store.sql import Sql


def ops_channel(context: HubContext) -> Place | None:
    channel = context.settings.ops_channel
    return context.channel_named(channel) if channel and context.is_daemon else None


def tell_operators(db: Sql, context: HubContext, key: str, text: str) -> None:
    """Once for each key, in the transaction that stores what it tells of."""
    if ops_channel(context) and marks.add(db, f"ops:{key}"):
        post_to_operators(db, context, text)


def post_to_operators(db: Sql, context: HubContext, text: str) -> None:
    """If that channel takes no posts, the text is not sent anywhere else."""
    if place := ops_channel(context):
        outbox.add(db, context.owner, posts.for_place(context, place, Reply(text)))
