"""Reads what was said earlier in a channel or a thread."""

from collections.abc import AsyncIterator
from dataclasses import replace

from gateway.chat.slack.api import MAX_PAGE_SIZE, Json, SlackApi
from gateway.chat.slack.ids import BotIdentity, place_of, to_microseconds, to_timestamp
from gateway.chat.slack.inbound import to_message
from gateway.model.chat import Message, Place

_MAX_OLD_PARENTS = 2500  # how far back a channel is searched for threads with new replies
_ROOM_FOR_NOTICES = 20  # joins and the like take up some of a page


def pages(
    api: SlackApi, place: Place, page_size: int = MAX_PAGE_SIZE, **params: str
) -> AsyncIterator[list[Json]]:
    """A channel's pages come newest first. A thread's all repeat its first message."""
    method = "conversations.history"
    if place.thread:
        method = "conversations.replies"
        params["ts"] = place.thread
    return api.pages(method, "messages", channel=place.channel, limit=page_size, **params)


async def active_threads(api: SlackApi, channel: Place, after: int) -> list[Place]:
    """The threads with a reply later than `after`, the latest first.

    Slack has no such list, so the channel is searched for their first messages.
    """
    latest_replies: dict[str, int] = {}
    old_parents = 0
    async for page in pages(api, channel.parent):
        for raw in page:
            if to_microseconds(raw["ts"]) <= after:
                old_parents += 1
            latest_reply = to_microseconds(raw.get("latest_reply", "0"))
            if latest_reply > after:
                latest_replies[raw["ts"]] = latest_reply
        if old_parents >= _MAX_OLD_PARENTS:
            break
    threads = sorted(latest_replies, key=lambda thread: latest_replies[thread], reverse=True)
    return [replace(channel, thread=thread) for thread in threads]


async def since(api: SlackApi, me: BotIdentity, place: Place, after: int) -> list[Message]:
    """The place's messages later than `after`, oldest first. A thread's first is the channel's."""
    found: list[Json] = []
    async for page in pages(api, place, oldest=to_timestamp(after)):
        found += page
    return [message for message in _to_messages(found, me, place, after) if message.place == place]


async def above(
    api: SlackApi, me: BotIdentity, message: Message, after: int, limit: int
) -> list[Message]:
    """The last `limit` messages before this one, and a thread's first message in any case."""
    place = message.place
    page_size = MAX_PAGE_SIZE if place.thread else min(MAX_PAGE_SIZE, limit + _ROOM_FOR_NOTICES)
    found: list[Json] = []
    async for page in pages(api, place, page_size, oldest=to_timestamp(after), latest=message.id):
        found += page
        if not place.thread and len(_to_messages(found, me, place, after)) >= limit:
            break  # a channel's further pages are older

    earlier = [each for each in _to_messages(found, me, place, after) if each.at < message.at]
    thread_start = [each for each in earlier if each.id == place.thread]
    rest = earlier[len(thread_start) :]
    surplus = max(0, len(rest) - limit)
    return thread_start + rest[surplus:]


def _to_messages(found: list[Json], me: BotIdentity, place: Place, after: int) -> list[Message]:
    """Oldest first and once each. A reply that was also sent to the channel stays its thread's."""
    by_id = {
        raw["ts"]: raw for raw in found if place.thread or place_of(place.channel, raw) == place
    }
    messages = []
    for raw in by_id.values():
        message = to_message(place.channel, raw, me)
        if message and message.at > after:
            messages.append(message)
    return sorted(messages, key=lambda message: message.at)
