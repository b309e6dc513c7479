"""Slack as a `ChatPlatform`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path

from gateway.chat.slack import excerpts, files, history, links, mentions, outbound, working
from gateway.chat.slack.api import SlackApi, SlackRefused
from gateway.chat.slack.authors import Authors
from gateway.chat.slack.checks import check_app
from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.dms import NEW_DM_SECONDS, DirectMessages, bots_channels
from gateway.chat.slack.events import bolt_app
from gateway.chat.slack.ids import NAME, BotIdentity, is_user, is_user_group
from gateway.chat.slack.posting import SlackPoster
from gateway.chat.slack.socket_mode import SocketMode
from gateway.chat.slack.views import PlaceViews
from gateway.model.chat import FileRef, Message, Named, Person, Place, PlaceView, Post, Reply
from gateway.model.chat_errors import Fatal
from gateway.model.checks import Check, TrialReport
from gateway.model.excerpt import Excerpt
from gateway.model.platform import Listener
from gateway.model.runner import File

_GROUP_DM_SCOPES = {"mpim:history", "mpim:read"}


class SlackPlatform:
    name = NAME
    threads_in_dms = True
    keeps_history = True
    shows_status = True
    limits_length = True
    trusts_everyone = False
    # Each method allows 50 a minute. The rest is for cards, for context, and for `read_chat`.
    edits_per_minute = 40.0
    history_per_minute = 35.0
    working_sign_seconds = working.SIGN_SECONDS

    def __init__(
        self,
        *,
        bot_token: str,
        app_token: str,
        api_url: str = "",
        socket_timeout: float = 30.0,
        named_people: Iterable[str] | None = None,
    ) -> None:
        """`named_people` are all who have rights. If none is a group, no group is looked up."""
        rights_by_group = named_people is None or any(map(is_user_group, named_people))
        self._api = SlackApi(bot_token, app_token, api_url)
        self._directory = SlackDirectory(self._api, rights_by_group)
        self._views = PlaceViews(self._api, self._directory)
        self._dms = DirectMessages(self._api)
        self._excerpts = excerpts.Excerpts(self._api)
        self._working_sign = working.WorkingSign(self._api)
        self._poster = SlackPoster(self._api, self._dms)
        self._socket = SocketMode(self._api, socket_timeout)
        self._identity: BotIdentity | None = None

    @property
    def _me(self) -> BotIdentity:
        """Who the bot is. Only Slack can say, so this is known from `login` on."""
        if self._identity is None:
            raise RuntimeError("SlackPlatform.login() has to come first")
        return self._identity

    @property
    def _authors(self) -> Authors:
        return Authors(self._me, self._directory)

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

    async def try_channel(self, channel: str) -> TrialReport:
        from gateway.chat.slack.trial import SlackTrial  # the daemon has no use for it

        return await SlackTrial(self, Place(NAME, channel), self._api, self._me).run()

    async def listen(self, listener: Listener) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                app = bolt_app(self._api, self._authors, listener, tasks)
                tasks.create_task(self._socket.stay_connected(app, listener, tasks))
                tasks.create_task(self._api.until_revoked())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def close(self) -> None:
        await self._dms.close()
        await self._views.close()
        await self._directory.close()
        await self._api.close()

    async def person(self, user: str, place: Place) -> Person:
        return await self._directory.person(user, self._me)

    async def who_is(self, entry: str, place: Place) -> Named | None:
        return await self._directory.who_is(entry)

    async def view_of(self, place: Place, user: str) -> PlaceView:
        return await self._views.view_of(self._me, place, user)

    async def has_guests(self, place: Place) -> bool:
        return await self._views.has_guests(place)

    def could_have_channel(self, channel_id: str) -> bool:
        return not channel_id.isdigit()

    async def dm_with(self, user: str) -> Place:
        return await self._dms.with_person(user)

    async def check_posting(self, place: Place) -> None:
        self._views.check_posting(place)

    async def show_working(self, place: Place, is_working: bool) -> None:
        await self._working_sign.show(await self._dms.resolved(place), is_working)

    async def readable(self, text: str, place: Place) -> str:
        return await mentions.readable(self._directory, text)

    async def download(self, message: Message, file: FileRef, path: Path) -> File:
        return await files.download(self._api, file, path)

    async def channels(self) -> list[Place]:
        channels = await bots_channels(self._api, "public_channel,private_channel,im")
        if self._api.scopes >= _GROUP_DM_SCOPES:
            with suppress(SlackRefused):
                channels += await bots_channels(self._api, "mpim")
        return [Place(NAME, channel.id) for channel in channels]

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        return await history.active_threads(self._api, channel, after)

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        for message in await history.since(self._api, self._authors, place, after):
            yield message

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        return await history.above(self._api, self._authors, message, after, limit)

    async def thread_at(self, reference: str, here: Place) -> Place | None:
        return links.thread_at(reference, here)

    async def excerpt(self, place: Place, after: int, before: int, limit: int) -> Excerpt:
        place = await self._dms.resolved(place)
        return await self._excerpts.read(self._authors, place, after, before, limit)

    def split(self, reply: Reply) -> list[Post]:
        return outbound.split(reply)

    async def send(self, place: Place, post: Post, key: str) -> str:
        if post.file:
            place = await self._dms.resolved(place)
        return await self._poster.send(place, post, key)

    async def find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        place = await self._dms.resolved(place)
        if is_user(place.channel):
            await asyncio.sleep(NEW_DM_SECONDS)
            place = await self._dms.resolved(place)
        if is_user(place.channel):
            return None  # the post would have opened the DM
        return await self._poster.find(self._me, place, post, key, after)

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        await self._poster.edit(await self._dms.resolved(place), message_id, post)

    async def delete(self, place: Place, message_id: str) -> None:
        place = await self._dms.resolved(place)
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
        place = await self._dms.resolved(place)
        answer = await self._api.get(
            "chat.getPermalink", channel=place.channel, message_ts=timestamp
        )
        return str(answer.get("permalink", ""))
