"""Reads what was said earlier in a channel or a thread."""

from collections.abc import AsyncIterator
from dataclasses import replace

from gateway.chat.payloads import Unreadable, skipped_if_unreadable
from gateway.chat.slack.api import MAX_PAGE_SIZE, Json, SlackApi
from gateway.chat.slack.authors import Authors
from gateway.chat.slack.ids import to_microseconds, to_timestamp
from gateway.chat.slack.inbound import to_message
from gateway.chat.slack.payloads import MessagePosition, SlackMessage
from gateway.model.chat import Message, Place

_MAX_OLD_PARENTS = 2500  # how far back a channel is searched for threads with new replies
_ROOM_FOR_NOTICES = 20  # joins and the like take up some of a page


async def pages(
    api: SlackApi, place: Place, page_size: int = MAX_PAGE_SIZE, **params: str
) -> AsyncIterator[list[Json]]:
    """A channel's pages come newest first. A thread's all repeat its first message."""
    if params.get("oldest") == to_timestamp(0):
        del params["oldest"]  # Slack rejects it as no timestamp
    method = "conversations.history"
    if place.thread:
        method = "conversations.replies"
        params["ts"] = place.thread
    found = api.pages(method, "messages", channel=place.channel, limit=page_size, **params)
    async for page in found:
        yield [raw for raw in page if isinstance(raw, dict)]


async def active_threads(api: SlackApi, channel: Place, after: int) -> list[Place]:
    """The threads with a reply later than `after`, the latest first.

    Slack has no such list, so the channel is searched for their first messages.
    """
    latest_replies: dict[str, int] = {}
    old_parents = 0
    async for page in pages(api, channel.parent):
        for raw in page:
            try:
                parent = MessagePosition.read(raw)
            except Unreadable:
                continue  # `since` has logged it, if it is new
            if to_microseconds(parent.ts) <= after:
                old_parents += 1
            latest_reply = to_microseconds(parent.latest_reply)
            if latest_reply > after:
                latest_replies[parent.ts] = latest_reply
        if old_parents >= _MAX_OLD_PARENTS:
            break
    threads = sorted(latest_replies, key=lambda thread: latest_replies[thread], reverse=True)
    return [replace(channel, thread=thread) for thread in threads]


async def since(api: SlackApi, authors: Authors, place: Place, after: int) -> list[Message]:
    """The place's messages later than `after`, oldest first. A thread's first is the channel's."""
    found: dict[str, Message] = {}
    async for page in pages(api, place, oldest=to_timestamp(after)):
        found |= await messages_by_id(page, authors, place, after)
    return [message for message in oldest_first(found) if message.place == place]


async def above(
    api: SlackApi, authors: Authors, message: Message, after: int, limit: int
) -> list[Message]:
    """The last `limit` messages before this one, and a thread's first message in any case."""
    place = message.place
    page_size = MAX_PAGE_SIZE if place.thread else min(MAX_PAGE_SIZE, limit + _ROOM_FOR_NOTICES)
    found: dict[str, Message] = {}
    async for page in pages(api, place, page_size, oldest=to_timestamp(after), latest=message.id):
        found |= await messages_by_id(page, authors, place, after)
        if not place.thread and len(found) >= limit:
            break  # a channel's further pages are older

    earlier = [each for each in oldest_first(found) if each.at < message.at]
    thread_start = [each for each in earlier if each.id == place.thread]
    rest = earlier[len(thread_start) :]
    surplus = max(0, len(rest) - limit)
    return thread_start + rest[surplus:]


async def messages_by_id(
    page: list[Json], authors: Authors, place: Place, after: int
) -> dict[str, Message]:
    """A reply that was also sent to the channel stays its thread's."""
    readable = []
    for raw in page:
        with skipped_if_unreadable("a message in history", place=place.key):
            readable.append(SlackMessage.read(raw))
    messages = {}
    for each in readable:
        credited = await authors.credited(each)  # a failure must not skip it
        with skipped_if_unreadable("a message in history", place=place.key):
            message = to_message(place.channel, credited, authors.me)
            if message and message.at > after and (place.thread or message.place == place):
                messages[message.id] = message
    return messages


def oldest_first(messages: dict[str, Message]) -> list[Message]:
    return sorted(messages.values(), key=lambda message: message.at)
