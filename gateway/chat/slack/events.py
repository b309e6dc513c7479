"""The Bolt app that hands Slack's events to the listener."""

from __future__ import annotations

import asyncio
import logging
import re
from http import HTTPStatus

import structlog
from cachetools import FIFOCache
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from gateway.chat.payloads import skipped_if_unreadable
from gateway.chat.slack.api import Json, SlackApi, sdk_log
from gateway.chat.slack.authors import Authors
from gateway.chat.slack.home import AppHome
from gateway.chat.slack.ids import BotIdentity, place_of
from gateway.chat.slack.inbound import to_message
from gateway.chat.slack.invitations import hear_invitation, is_own_join
from gateway.chat.slack.payloads import Change, Deletion, HomeOpened, MessageEvent, SlackMessage
from gateway.chat.slack.presses import tell_presser, to_press
from gateway.model.chat import Message
from gateway.model.chat_errors import ChatError
from gateway.model.platform import Listener

log = structlog.get_logger()

_OTHER_COPY_SECONDS = 0.5
_MAX_MENTIONS_REMEMBERED = 1000


def bolt_app(
    api: SlackApi, authors: Authors, listener: Listener, tasks: asyncio.TaskGroup
) -> AsyncApp:
    """An app that answers a message with 200 only once the listener has returned."""
    app = _bare_app(api, authors.me)
    messages = _MessageEvents(api, authors, listener, tasks)
    home = AppHome(api, listener)

    @app.event("message")
    @app.event("app_mention")
    async def on_message(event: Json) -> BoltResponse | None:
        try:
            await messages.handle(event)
        except ChatError as error:
            log.warning("cannot tell who wrote a message; Slack will resend it", reason=str(error))
            return BoltResponse(status=HTTPStatus.SERVICE_UNAVAILABLE)
        return None

    @app.event("app_home_opened")
    async def on_home_opened(event: Json) -> None:
        with skipped_if_unreadable("a visit to the App Home"):
            tasks.create_task(home.publish(HomeOpened.read(event)))

    @app.action(re.compile(r"button-\d+"))
    async def on_press(ack: AsyncAck, body: Json) -> None:
        press = to_press(body)
        if press and (note := await listener.pressed(press)):
            tasks.create_task(tell_presser(api, press, note))
        await ack()

    @app.event(re.compile(""))
    async def on_other_event() -> None:
        """Acknowledge and ignore the rest."""

    return app


def _bare_app(api: SlackApi, me: BotIdentity) -> AsyncApp:
    """A Bolt app without handlers, and without the checks that are meant for events over HTTP."""

    # Left to itself, Bolt asks auth.test, and acknowledges the event if that fails.
    async def authorize() -> AuthorizeResult:
        return AuthorizeResult(enterprise_id=None, team_id=me.team, bot_user_id=me.user)

    level = sdk_log.level
    sdk_log.setLevel(logging.ERROR)  # Bolt warns that it ignores SLACK_BOT_TOKEN, as it should
    app = AsyncApp(
        name="threadhand",
        logger=sdk_log,
        client=api.client,
        authorize=authorize,
        process_before_response=True,
        ignoring_self_events_enabled=False,
        request_verification_enabled=False,
        ssl_check_enabled=False,
        url_verification_enabled=False,
        attaching_function_token_enabled=False,
    )
    sdk_log.setLevel(level)
    return app


class _MessageEvents:
    """New, changed and deleted messages."""

    def __init__(
        self, api: SlackApi, authors: Authors, listener: Listener, tasks: asyncio.TaskGroup
    ) -> None:
        self._api = api
        self._authors = authors
        self._listener = listener
        self._tasks = tasks
        self._mentions_seen: FIFOCache[tuple[str, str], bool] = FIFOCache(_MAX_MENTIONS_REMEMBERED)

    async def handle(self, event: Json) -> None:
        match _read(event):
            case channel, Deletion() as deletion:
                place = place_of(channel, deletion.previous_message)
                await self._listener.deleted(place, deletion.deleted_ts)
            case channel, Change() as change:
                await self._on_change(channel, change)
            case channel, SlackMessage() as raw if event.get("type") == "app_mention":
                await self._on_app_mention(channel, raw)
            case channel, SlackMessage() as raw:
                await self._on_message_event(channel, raw)

    async def _on_message_event(self, channel: str, raw: SlackMessage) -> None:
        if is_own_join(raw, self._authors.me):
            self._tasks.create_task(
                hear_invitation(self._api, self._authors, self._listener, channel, raw)
            )
        elif message := await self._as_ours(channel, raw):
            self._remember_mention(message)
            await self._listener.message(message)

    async def _on_app_mention(self, channel: str, raw: SlackMessage) -> None:
        """This usually repeats a `message` event, which may hold more and may come just after.

        The mention that invites the bot has no such copy. Should both reach the listener, it
        knows them for one message by their id.
        """
        if (channel, raw.ts) not in self._mentions_seen:
            await asyncio.sleep(_OTHER_COPY_SECONDS)
        if (channel, raw.ts) not in self._mentions_seen:
            await self._on_message_event(channel, raw)

    async def _on_change(self, channel: str, change: Change) -> None:
        current, previous = change.message, change.previous_message
        if current.subtype == "tombstone":  # what is left of a deleted message with replies
            await self._listener.deleted(place_of(channel, current), current.ts)
            return

        after = await self._as_ours(channel, current)
        if after is None:
            return
        before = await self._as_ours(channel, previous) if previous and previous.author else None
        # A link preview or a new reply also changes a message, but not what it says.
        was_edited = _what_it_says(after) != _what_it_says(before) if before else current.edited
        if was_edited:
            self._remember_mention(after)
            await self._listener.edited(after)

    async def _as_ours(self, channel: str, raw: SlackMessage) -> Message | None:
        credited = await self._authors.credited(raw)
        with skipped_if_unreadable("a Slack event"):
            return to_message(channel, credited, self._authors.me)
        return None

    def _remember_mention(self, message: Message) -> None:
        if message.mentions_bot:
            self._mentions_seen[message.place.channel, message.id] = True


def _read(event: Json) -> tuple[str, Deletion | Change | SlackMessage] | None:
    """The event's channel and content. None if it is unreadable, which a retry would not change."""
    with skipped_if_unreadable("a Slack event"):
        header = MessageEvent.read(event)
        if header.subtype == "message_deleted":
            return header.channel, Deletion.read(event)
        if header.subtype == "message_changed":
            return header.channel, Change.read(event)
        return header.channel, SlackMessage.read(event)
    return None


def _what_it_says(message: Message) -> object:
    return message.text, message.files, message.mentions_bot
