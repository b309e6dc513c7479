"""Sends, finds and edits the bot's messages."""

import asyncio
import time
from dataclasses import replace
from itertools import islice

import structlog
from cachetools import FIFOCache

from gateway.chat.slack import history, outbound
from gateway.chat.slack.api import Json, SlackApi, SlackRefused
from gateway.chat.slack.dms import DirectMessages
from gateway.chat.slack.ids import BotIdentity, is_dm, to_microseconds, to_timestamp
from gateway.chat.slack.refusals import refusals_of
from gateway.chat.slack.uploads import SlackUploads, looks_like
from gateway.model.chat import Place, Post
from gateway.model.chat_errors import Refused, RetryLater

log = structlog.get_logger()

HISTORY_LAG_SECONDS = 1.5  # Slack does not say how soon history shows a post
_MAX_POSTS_REMEMBERED = 100
_BAD_LAYOUT_CODES = {
    "block_mismatch",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
}


class SlackPoster:
    """Sends each post with its key, by which it is found again if Slack's answer was lost."""

    def __init__(self, api: SlackApi, dms: DirectMessages) -> None:
        self._api = api
        self._dms = dms
        self._uploads = SlackUploads(api)
        # A start counts as a failure, since the process before may have died while sending.
        self._last_failure = time.monotonic()
        # How many of a post's layouts Slack had rejected when a rate limit stopped us. The next
        # attempt skips those, or it could meet the limit at the same point every time.
        self._rejected: FIFOCache[tuple[Place, Post], int] = FIFOCache(_MAX_POSTS_REMEMBERED)

    async def send(self, place: Place, post: Post, key: str) -> str:
        post = _without_mention_in_dm(place, post)
        try:
            with refusals_of(place):
                return await self._send(place, post, key)
        except (Refused, RetryLater):
            raise  # nothing was posted, so history has nothing to catch up on
        except Exception:
            self._last_failure = time.monotonic()
            raise

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        await self._write("chat.update", place, _without_mention_in_dm(place, post), ts=message_id)

    async def find(
        self, me: BotIdentity, place: Place, post: Post, key: str, after: int
    ) -> str | None:
        """Search history for a post. Just after a failure, wait for it and search again."""
        caught_up_at = self._last_failure + HISTORY_LAG_SECONDS
        history_may_lag = time.monotonic() < caught_up_at
        found = await self._search(me, place, post, key, after)
        if found or self._uploads.is_unconfirmed(key):
            return found
        if post.file and await self._uploads.wait_for_look_alikes(me, post.file):
            caught_up_at = time.monotonic() + HISTORY_LAG_SECONDS
        elif not history_may_lag:
            return None
        await asyncio.sleep(caught_up_at - time.monotonic())
        return await self._search(me, place, post, key, after)

    async def _send(self, place: Place, post: Post, key: str) -> str:
        if post.file:
            caption = outbound.caption(post, post.file.name, key)
            return await self._uploads.send(place, post.file, caption, key)
        return await self._write(
            "chat.postMessage",
            place,
            post,
            metadata=outbound.metadata(key),
            thread_ts=place.thread or None,
            unfurl_links=False,
            unfurl_media=False,
        )

    async def _write(self, method: str, place: Place, post: Post, **arguments: object) -> str:
        """Try the post's layouts in order. A rejected one was not posted, so nothing doubles."""
        rejected = self._rejected.pop((place, post), 0)
        for body in islice(outbound.bodies(post), rejected, None):
            try:
                sent = await self._api.post(
                    method, channel=place.channel, parse="none", **body, **arguments
                )
                self._dms.note_post(place, str(sent.get("channel", "")))
                return str(sent["ts"])
            except RetryLater:
                if rejected:
                    self._rejected[place, post] = rejected
                raise
            except SlackRefused as error:
                if error.code not in _BAD_LAYOUT_CODES:
                    raise
                log.warning("Slack rejected a message's layout", code=error.code)
                rejected += 1
                last_rejection = error
        raise last_rejection

    async def _search(
        self, me: BotIdentity, place: Place, post: Post, key: str, after: int
    ) -> str | None:
        """The id that `send` would have returned: a message's, or for an upload the file's."""
        pages = history.pages(
            self._api, place, oldest=to_timestamp(after), include_all_metadata="true"
        )
        async for page in pages:
            for raw in page:
                if me.wrote(raw) and _is_the_post(raw, post, key, after):
                    return str(_first_file(raw).get("id", raw["ts"]))
        return None


def _is_the_post(raw: Json, post: Post, key: str, after: int) -> bool:
    found_key = outbound.key_of(raw)
    if found_key is not None:
        return found_key == key
    # Should Slack drop the caption's id, the file's name and size are all there is.
    if post.file and to_microseconds(raw["ts"]) > after:
        return looks_like(_first_file(raw), post.file)
    return False


def _first_file(raw: Json) -> Json:
    shared: list[Json] | None = raw.get("files")
    return shared[0] if shared else {}


def _without_mention_in_dm(place: Place, post: Post) -> Post:
    """A DM notifies by itself."""
    return replace(post, notify="", also_notify=()) if is_dm(place.channel) else post
