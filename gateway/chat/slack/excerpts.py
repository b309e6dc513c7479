"""Reads the latest of a channel or a thread for an agent, in a few requests."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from contextlib import suppress

from gateway.chat.payloads import Unreadable
from gateway.chat.slack.api import MAX_PAGE_SIZE, Json, SlackApi
from gateway.chat.slack.authors import Authors
from gateway.chat.slack.history import messages_by_id, oldest_first
from gateway.chat.slack.ids import to_microseconds, to_timestamp
from gateway.chat.slack.payloads import MessagePosition
from gateway.model.chat import Place
from gateway.model.chat_errors import RetryLater
from gateway.model.excerpt import Excerpt

# Each of the two methods allows 50 a minute, and catching up may take 35 of them.
REQUESTS_PER_MINUTE = 10
_MAX_THREAD_PAGES = 3


class Excerpts:
    def __init__(self, api: SlackApi) -> None:
        self._api = api
        # When the latest requests were made, by method.
        self._latest: defaultdict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=REQUESTS_PER_MINUTE)
        )

    async def read(
        self, authors: Authors, place: Place, after: int, before: int, limit: int
    ) -> Excerpt:
        params: dict[str, str | int] = {"channel": place.channel, "latest": to_timestamp(before)}
        if after > 0:  # Slack rejects 0 as no timestamp
            params["oldest"] = to_timestamp(after)
        if place.thread:
            found, has_more = await self._pages_of_thread(params | {"ts": place.thread})
        else:
            found, cursor = await self._page("conversations.history", params | {"limit": limit})
            has_more = bool(cursor)

        in_time = [
            message
            for message in oldest_first(await messages_by_id(found, authors, place, after))
            if message.at < before
        ]
        first = [message for message in in_time if message.id == place.thread]
        rest = in_time[len(first) :]
        return Excerpt(
            messages=(*first, *rest[-limit:]),
            with_replies=frozenset() if place.thread else _with_replies(found),
            omits_earlier=len(rest) > limit or (has_more and not place.thread),
            omits_later=has_more and bool(place.thread),
        )

    async def _pages_of_thread(self, params: dict[str, str | int]) -> tuple[list[Json], bool]:
        """Its messages, and whether it has more. Slack gives a thread's oldest first."""
        params = params | {"limit": MAX_PAGE_SIZE}
        found: list[Json] = []
        for _ in range(_MAX_THREAD_PAGES):
            page, cursor = await self._page("conversations.replies", params)
            found += page
            if not cursor:
                return found, False
            params["cursor"] = cursor
        return found, True

    async def _page(self, method: str, params: dict[str, str | int]) -> tuple[list[Json], str]:
        """Its messages, and the cursor of the next page."""
        self._count_request(method)
        answer = await self._api.get(method, **params)
        messages = [raw for raw in answer.get("messages", []) if isinstance(raw, dict)]
        return messages, answer.get("response_metadata", {}).get("next_cursor", "")

    def _count_request(self, method: str) -> None:
        latest, now = self._latest[method], time.monotonic()
        if len(latest) == latest.maxlen and now < latest[0] + 60:
            raise RetryLater(latest[0] + 60 - now)
        latest.append(now)


def _with_replies(page: list[Json]) -> frozenset[str]:
    ids = set()
    for raw in page:
        with suppress(Unreadable):
            position = MessagePosition.read(raw)
            if to_microseconds(position.latest_reply):
                ids.add(position.ts)
    return frozenset(ids)
