"""Slack as a `ChatPlatform`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import replace

import structlog

from gateway.chat.slack import files, outbound
from gateway.chat.slack.api import Json, SlackApi, SlackRefused
from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.events import bolt_app
from gateway.chat.slack.inbound import BotIdentity, escape, micros, place_of, timestamp, to_message
from gateway.chat.slack.manifest import OPTIONAL_SCOPES, REQUIRED_SCOPES
from gateway.chat.slack.socket_mode import SocketMode
from gateway.model.chat import (
    ChatError,
    Check,
    Fatal,
    FileRef,
    Listener,
    Message,
    Person,
    Place,
    Post,
    Press,
    Refused,
    Reply,
)
from gateway.model.runner import File

log = structlog.get_logger()

_PAGE = 999
_OLD_PARENTS = 2500  # how far back a channel is searched for threads with new replies
_READ_BACK_SECONDS = 1.5  # Slack does not say how soon history shows a post
_BAD_BLOCKS = {
    "block_mismatch",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
}


class SlackPlatform:
    name = "slack"
    threads_in_dms = True
    # Each method allows 50 a minute. The rest is for cards, and for reading context.
    edits_per_minute = 40.0
    history_per_minute = 35.0

    def __init__(
        self, *, bot_token: str, app_token: str, api_url: str = "", socket_timeout: float = 30.0
    ) -> None:
        self._api = SlackApi(bot_token, app_token, api_url)
        self._directory = SlackDirectory(self._api)
        self._socket = SocketMode(self._api, socket_timeout)
        self._me = BotIdentity()
        self._last_doubt = time.monotonic()  # the process before may have died in mid-post

    @property
    def ready(self) -> bool:
        return self._socket.ready

    async def login(self) -> None:
        me = await self._api.get("auth.test")
        if not me.get("bot_id"):
            raise Fatal("SLACK_BOT_TOKEN is not a bot's token. Use the one that starts with xoxb-.")
        self._me = BotIdentity(
            me["user_id"], me["bot_id"], me["team_id"], me.get("enterprise_id", "")
        )
        await self._api.socket_url()

    async def checks(self) -> list[Check]:
        me = await self._api.request("auth.test")
        checks = [Check("Slack tokens", "ok", f"@{me['user']} in {me['team']}")]
        if (header := me.headers.get("x-oauth-scopes")) is None:
            return [*checks, Check("Slack scopes", "warn", "Slack did not list them")]
        granted = header.replace(",", " ").split()
        missing = [
            Check(
                f"Slack scope {scope}",
                "fail" if scope in REQUIRED_SCOPES else "warn",
                f"needed for {use}",
                f"Add {scope} on the app's OAuth & Permissions page, and reinstall the app.",
            )
            for scope, use in (REQUIRED_SCOPES | OPTIONAL_SCOPES).items()
            if scope not in granted
        ]
        return checks + (missing or [Check("Slack scopes", "ok", "all granted")])

    async def listen(self, listener: Listener) -> None:
        def tell(press: Press, note: str) -> None:
            tasks.create_task(self._tell(press, note))

        app = bolt_app(self._api, self._me, listener, tell)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._socket.receive(app, listener, tasks))
                tasks.create_task(self._api.until_revoked())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def close(self) -> None:
        await self._directory.close()
        await self._api.close()

    async def person(self, user: str, place: Place) -> Person:
        return await self._directory.person(user, self._me)

    async def readable(self, text: str, place: Place) -> str:
        return await self._directory.readable(text)

    async def download(self, message: Message, file: FileRef) -> File:
        return await files.download(self._api, file)

    async def channels(self) -> list[Place]:
        pages = self._api.pages(
            "users.conversations",
            "channels",
            types="public_channel,private_channel,im",
            exclude_archived="true",
            limit=_PAGE,
        )
        return [Place(self.name, channel["id"]) async for page in pages for channel in page]

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        """Latest activity first. Slack has no such list, so the parents are searched."""
        active: dict[str, int] = {}
        old = 0
        async for page in self._pages(channel.parent):
            for raw in page:
                old += micros(raw["ts"]) <= after
                if (latest := micros(raw.get("latest_reply", "0"))) > after:
                    active[raw["ts"]] = latest
            if old >= _OLD_PARENTS:
                break
        roots = sorted(active, key=active.__getitem__, reverse=True)
        return [replace(channel, thread=root) for root in roots]

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        found = [raw async for page in self._pages(place, oldest=timestamp(after)) for raw in page]
        for message in self._messages(place, found, after):
            if message.place == place:
                yield message

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        place, found = message.place, []
        size = _PAGE if place.thread else min(_PAGE, limit + 20)  # joins take up some of it
        async for page in self._pages(place, size, oldest=timestamp(after), latest=message.id):
            found += page
            if not place.thread and len(self._messages(place, found, after)) >= limit:
                break  # a channel's pages run newest first
        earlier = [m for m in self._messages(place, found, after) if m.at < message.at]
        root = [m for m in earlier if m.id == place.thread]
        rest = earlier[len(root) :]
        return root + rest[max(0, len(rest) - limit) :]

    def split(self, reply: Reply) -> list[Post]:
        return outbound.split(reply)

    async def send(self, place: Place, post: Post, key: str) -> str:
        try:
            if post.file:
                return await self._upload(place, post, post.file, key)
            return await self._write(
                "chat.postMessage",
                place,
                post,
                metadata=outbound.metadata(key),
                thread_ts=place.thread or None,
                unfurl_links=False,
                unfurl_media=False,
            )
        except (ChatError, Fatal):
            self._last_doubt = time.monotonic()
            raise

    async def find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        settled = self._last_doubt + _READ_BACK_SECONDS
        too_soon = time.monotonic() < settled
        if (found := await self._find(place, post, key, after)) or not too_soon:
            return found
        await asyncio.sleep(settled - time.monotonic())
        return await self._find(place, post, key, after)

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        await self._write("chat.update", place, post, ts=message_id)

    async def delete(self, place: Place, message_id: str) -> None:
        try:
            await self._api.post("chat.delete", channel=place.channel, ts=message_id)
        except SlackRefused as error:
            if error.code != "message_not_found":
                raise

    async def react(self, message: Message) -> None:
        try:
            await self._api.get(
                "reactions.add", channel=message.place.channel, timestamp=message.id, name="eyes"
            )
        except SlackRefused as error:
            if error.code != "already_reacted":
                raise

    def _pages(self, place: Place, size: int = _PAGE, **params: str) -> AsyncIterator[list[Json]]:
        method = "conversations.history"
        if place.thread:
            method, params["ts"] = "conversations.replies", place.thread
        return self._api.pages(method, "messages", channel=place.channel, limit=size, **params)

    def _messages(self, place: Place, found: list[Json], after: int) -> list[Message]:
        """Oldest first and once each: a thread's pages all repeat its first message."""
        here = {r["ts"]: r for r in found if place.thread or place_of(place.channel, r) == place}
        messages = (to_message(place.channel, raw, self._me) for raw in here.values())
        return sorted((m for m in messages if m and m.at > after), key=lambda m: m.at)

    async def _write(self, method: str, place: Place, post: Post, **args: object) -> str:
        """A rejected body was not posted, so trying a plainer one cannot double it."""
        for body in outbound.bodies(_quiet_in_dms(place, post)):
            try:
                sent = await self._api.post(
                    method, channel=place.channel, parse="none", **body, **args
                )
                return str(sent["ts"])
            except SlackRefused as error:
                if error.code not in _BAD_BLOCKS:
                    raise
                log.warning("Slack rejected a message's layout", code=error.code)
                rejection = error
        raise rejection

    async def _upload(self, place: Place, post: Post, file: File, key: str) -> str:
        if not file.data:
            raise Refused("it is empty, and Slack takes no empty file")
        caption = outbound.caption(_quiet_in_dms(place, post), file.name, key)
        return await files.upload(self._api, place, file, caption)

    async def _find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        async for page in self._pages(place, oldest=timestamp(after), include_all_metadata="true"):
            for raw in filter(self._me.wrote, page):
                shared, found = (raw.get("files") or [{}])[0], outbound.key_of(raw)
                if found == key:
                    return str(shared.get("id", raw["ts"]))
                # Should Slack drop the caption's id, the name and size are all there is.
                if found is None and post.file and micros(raw["ts"]) > after:
                    wanted = (post.file.name, len(post.file.data))
                    if (shared.get("title"), shared.get("size")) == wanted:
                        return str(shared["id"])
        return None

    async def _tell(self, press: Press, note: str) -> None:
        try:
            await self._api.post(
                "chat.postEphemeral",
                channel=press.place.channel,
                thread_ts=press.place.thread or None,
                user=press.user,
                text=escape(note),
            )
        except (ChatError, Fatal) as error:
            log.warning("cannot answer a button press", reason=str(error))


def _quiet_in_dms(place: Place, post: Post) -> Post:
    """A DM notifies by itself."""
    return replace(post, notify="") if place.channel.startswith("D") else post
