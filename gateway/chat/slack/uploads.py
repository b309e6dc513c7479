"""Files to Slack, each shared once.

An upload takes three requests. Slack answers the last at once, but shares the file only when it has
scanned it. So if that answer is lost, an empty history does not mean that the upload failed.
"""

import asyncio
import json
import time
from typing import NamedTuple

from cachetools import TTLCache

from gateway.chat.slack import files
from gateway.chat.slack.api import Json, SlackApi, SlackRefused
from gateway.chat.slack.ids import BotIdentity, is_user
from gateway.chat.slack.refusals import PLACE_REFUSALS
from gateway.model.chat import Place
from gateway.model.chat_errors import Refused, RetryLater
from gateway.model.runner import File

_LONGEST_SCAN_SECONDS = 120.0  # Slack gives no figure, and is reported to drop some files
_USUAL_SCAN_SECONDS = 10.0  # waited for where Slack cannot be asked
_FIRST_POLL_SECONDS = 0.25
_LONGEST_POLL_SECONDS = 5.0
_MAX_UPLOADS_REMEMBERED = 100
_COMPLETE = "files.completeUploadExternal"
_COMPLETED_BEFORE_CODES = {"file_not_found", "file_update_failed"}


class _Upload(NamedTuple):
    file_id: str
    given_up_at: float  # on the monotonic clock


class SlackUploads:
    """Sends files, and finds out what became of those whose answer was lost."""

    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._started_at = time.monotonic()
        # The uploads whose last request got no clear answer, by their post's key.
        self._unconfirmed: TTLCache[str, _Upload] = TTLCache(
            _MAX_UPLOADS_REMEMBERED, ttl=_LONGEST_SCAN_SECONDS
        )

    def is_unconfirmed(self, key: str) -> bool:
        """Whether its result is unknown. `send` then finds out, and never shares it twice."""
        return key in self._unconfirmed

    async def send(self, place: Place, file: File, caption: list[Json], key: str) -> str:
        """Share a file, and return its id: Slack does not say which message holds it."""
        if earlier := self._unconfirmed.get(key):
            is_shared = await self._finish(earlier, place, file, caption)
            self._unconfirmed.pop(key, None)
            if is_shared:
                return earlier.file_id

        file_id = await files.upload(self._api, file)
        try:
            await self._complete(file_id, place, file, caption)
        except (Refused, RetryLater):
            raise
        except BaseException:
            given_up_at = time.monotonic() + _LONGEST_SCAN_SECONDS
            self._unconfirmed[key] = _Upload(file_id, given_up_at)
            raise
        return file_id

    async def wait_for_look_alikes(self, me: BotIdentity, file: File) -> bool:
        """Wait for Slack to share any such file from before our start. True if there may be one.

        The process before took the file's id with it, so only its name and size are left to go by.
        """
        if time.monotonic() > self._started_at + _LONGEST_SCAN_SECONDS:
            return False
        since = int(time.time() - _LONGEST_SCAN_SECONDS)
        try:
            listing = await self._api.get("files.list", user=me.user, ts_from=since)
        except SlackRefused:
            await asyncio.sleep(self._started_at + _USUAL_SCAN_SECONDS - time.monotonic())
            return True
        look_alikes = [each for each in listing.get("files", ()) if looks_like(each, file)]
        for each in look_alikes:
            upload = _Upload(each["id"], self._started_at + _LONGEST_SCAN_SECONDS)
            await self._becomes_shared(upload, if_slack_will_not_say=False)
        return bool(look_alikes)

    async def _finish(self, upload: _Upload, place: Place, file: File, caption: list[Json]) -> bool:
        """Complete an unconfirmed upload, and return whether its file is shared.

        Slack completes an upload only once, so asking again cannot share it twice.
        """
        try:
            await self._complete(upload.file_id, place, file, caption)
        except SlackRefused as error:
            if error.code in PLACE_REFUSALS:
                raise
            was_completed = error.code in _COMPLETED_BEFORE_CODES
            return await self._becomes_shared(upload, if_slack_will_not_say=was_completed)
        return True

    async def _complete(self, file_id: str, place: Place, file: File, caption: list[Json]) -> None:
        share = {"files": json.dumps([{"id": file_id, "title": file.name}])}
        # Only `channels` takes the id of a person, who may have no DM yet.
        share["channels" if is_user(place.channel) else "channel_id"] = place.channel
        if place.thread:
            share["thread_ts"] = place.thread
        try:
            await self._api.get(_COMPLETE, blocks=json.dumps(caption), **share)
        except SlackRefused as error:
            if error.code != "invalid_blocks":
                raise
            await self._api.get(_COMPLETE, **share)  # the file matters more than its caption

    async def _becomes_shared(self, upload: _Upload, *, if_slack_will_not_say: bool) -> bool:
        """Wait until Slack has shared the file, or the upload's time is up."""
        pause = _FIRST_POLL_SECONDS
        while True:
            try:
                answer = await self._api.get("files.info", file=upload.file_id)
            except SlackRefused as error:
                return if_slack_will_not_say and error.code == "missing_scope"
            if answer.get("file", {}).get("shares"):
                return True
            if time.monotonic() >= upload.given_up_at:
                return False
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)


def looks_like(described: Json, file: File) -> bool:
    return described.get("title") == file.name and described.get("size") == file.size
