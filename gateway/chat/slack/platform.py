"""Slack as a `ChatPlatform`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from gateway.chat.slack import files, history, outbound
from gateway.chat.slack.api import MAX_PAGE_SIZE, SlackApi, SlackRefused
from gateway.chat.slack.checks import check_app
from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.events import bolt_app
from gateway.chat.slack.ids import NAME, BotIdentity
from gateway.chat.slack.posting import SlackPoster
from gateway.chat.slack.socket_mode import SocketMode
from gateway.model.chat import (
    Check,
    Fatal,
    FileRef,
    Listener,
    Message,
    Named,
    Person,
    Place,
    PlaceView,
    Post,
    Refused,
    Reply,
)
from gateway.model.runner import File


class SlackPlatform:
    name = NAME
    threads_in_dms = True
    keeps_history = True
    shows_status = True
    limits_length = True
    trusts_everyone = False
    # Each method allows 50 a minute. The rest is for cards, and for reading context.
    edits_per_minute = 40.0
    history_per_minute = 35.0
    working_sign_seconds = 0.0

    def __init__(
        self, *, bot_token: str, app_token: str, api_url: str = "", socket_timeout: float = 30.0
    ) -> None:
        self._api = SlackApi(bot_token, app_token, api_url)
        self._directory = SlackDirectory(self._api)
        self._poster = SlackPoster(self._api)
        self._socket = SocketMode(self._api, socket_timeout)
        self._identity: BotIdentity | None = None

    @property
    def _me(self) -> BotIdentity:
        """Who the bot is. Only Slack can say, so this is known from `login` on."""
        if self._identity is None:
            raise RuntimeError("SlackPlatform.login() has to come first")
        return self._identity

    @property
    def ready(self) -> bool:
        return self._socket.ready

    async def login(self) -> None:
        self._api.forget_revocation()
        answer = await self._api.get("auth.test")
        if not answer.get("bot_id"):
            raise Fatal("SLACK_BOT_TOKEN is not a bot's token. Use the one that starts with xoxb-.")
        self._identity = BotIdentity(
            user=answer["user_id"],
            bot=answer["bot_id"],
            team=answer["team_id"],
            enterprise=answer.get("enterprise_id", ""),
        )
        await self._api.socket_url()  # checks the app token

    async def checks(self) -> list[Check]:
        return await check_app(self._api)

    async def listen(self, listener: Listener) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                app = bolt_app(self._api, self._me, listener, tasks)
                tasks.create_task(self._socket.stay_connected(app, listener, tasks))
                tasks.create_task(self._api.until_revoked())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def close(self) -> None:
        await self._directory.close()
        await self._api.close()

    async def person(self, user: str, place: Place) -> Person:
        return await self._directory.person(user, self._me)

    async def who_is(self, entry: str, place: Place) -> Named | None:
        return None

    async def view_of(self, place: Place, user: str) -> PlaceView:
        return PlaceView(name="a channel", is_open_to_them=False, is_public=False)

    async def dm_with(self, user: str) -> Place:
        raise Refused("the bot cannot open a DM")

    async def check_posting(self, place: Place) -> None: ...

    async def show_working(self, place: Place, is_working: bool) -> None: ...

    async def readable(self, text: str, place: Place) -> str:
        return await self._directory.readable(text)

    async def download(self, message: Message, file: FileRef, path: Path) -> File:
        return await files.download(self._api, file, path)

    async def channels(self) -> list[Place]:
        pages = self._api.pages(
            "users.conversations",
            "channels",
            types="public_channel,private_channel,im",
            exclude_archived="true",
            limit=MAX_PAGE_SIZE,
        )
        places = []
        async for page in pages:
            places += [Place(NAME, channel["id"]) for channel in page]
        return places

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        return await history.active_threads(self._api, channel, after)

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        for message in await history.since(self._api, self._me, place, after):
            yield message

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        return await history.above(self._api, self._me, message, after, limit)

    def split(self, reply: Reply) -> list[Post]:
        return outbound.split(reply)

    async def send(self, place: Place, post: Post, key: str) -> str:
        return await self._poster.send(place, post, key)

    async def find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        return await self._poster.find(self._me, place, post, key, after)

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        await self._poster.edit(place, message_id, post)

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

    async def link_to(self, place: Place, message_id: str) -> str:
        timestamp = place.thread or message_id
        if not timestamp:
            return ""
        answer = await self._api.get(
            "chat.getPermalink", channel=place.channel, message_ts=timestamp
        )
        return str(answer.get("permalink", ""))
