"""The Bolt app that hands Slack's events to the listener."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Awaitable

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from gateway.chat.payloads import skipped_if_unreadable
from gateway.chat.slack.api import Json, SlackApi, sdk_log
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.ids import BotIdentity, place_of
from gateway.chat.slack.inbound import to_message
from gateway.chat.slack.payloads import BlockActions, Change, Deletion, MessageEvent, SlackMessage
from gateway.model.chat import ChatError, Fatal, Listener, Press

log = structlog.get_logger()


def bolt_app(
    api: SlackApi, me: BotIdentity, listener: Listener, tasks: asyncio.TaskGroup
) -> AsyncApp:
    """An app that answers an event with 200 only once the listener has returned."""
    app = _bare_app(api, me)

    @app.event("message")
    async def on_message(event: Json) -> None:
        await _on_message_event(event, me, listener)

    @app.action(re.compile(r"button-\d+"))
    async def on_press(ack: AsyncAck, body: Json) -> None:
        press = _to_press(body)
        if press and (note := await listener.pressed(press)):
            tasks.create_task(_tell_presser(api, press, note))
        await ack()

    @app.event(re.compile(""))
    async def on_other_event() -> None:
        """Acknowledge and ignore the rest, such as app_mention, which only repeats a message."""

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


async def _on_message_event(event: Json, me: BotIdentity, listener: Listener) -> None:
    """An unreadable event is acknowledged, since it would be no better the next time."""
    delivery = None
    with skipped_if_unreadable("a Slack event"):
        delivery = _delivery_of(event, me, listener)
    if delivery:
        await delivery


def _delivery_of(event: Json, me: BotIdentity, listener: Listener) -> Awaitable[None] | None:
    """The listener's call for this event, not yet awaited."""
    header = MessageEvent.read(event)
    match header.subtype:
        case "message_deleted":
            deletion = Deletion.read(event)
            place = place_of(header.channel, deletion.previous_message)
            return listener.deleted(place, deletion.deleted_ts)
        case "message_changed":
            return _delivery_of_change(header.channel, Change.read(event), me, listener)
        case _:
            message = to_message(header.channel, SlackMessage.read(event), me)
            return listener.message(message) if message else None


def _delivery_of_change(
    channel: str, change: Change, me: BotIdentity, listener: Listener
) -> Awaitable[None] | None:
    current, previous = change.message, change.previous_message
    if current.subtype == "tombstone":  # what is left of a deleted message with replies
        return listener.deleted(place_of(channel, current), current.ts)

    after = to_message(channel, current, me)
    if after is None:
        return None
    before = to_message(channel, previous, me) if previous and previous.author else None
    if before is None:
        was_edited = current.edited
    else:
        # A link preview or a new reply also changes a message, but not what it says.
        was_edited = after.text != before.text or after.files != before.files
    return listener.edited(after) if was_edited else None


def _to_press(body: Json) -> Press | None:
    with skipped_if_unreadable("a press of a Slack button"):
        raw = BlockActions.read(body)
        return Press(place_of(raw.channel.id, raw.message), raw.user.id, raw.actions[0].value)
    return None


async def _tell_presser(api: SlackApi, press: Press, note: str) -> None:
    """Show a note to the person who pressed a button, and to nobody else."""
    try:
        await api.post(
            "chat.postEphemeral",
            channel=press.place.channel,
            thread_ts=press.place.thread or None,
            user=press.user,
            text=escape(note),
        )
    except (ChatError, Fatal) as error:
        log.warning("cannot answer a button press", reason=str(error))
