"""The Bolt app that hands Slack's events to the listener."""

from __future__ import annotations

import asyncio
import logging
import re

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from gateway.chat.slack.api import Json, SlackApi, sdk_log
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.ids import BotIdentity, place_of
from gateway.chat.slack.inbound import to_message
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
    async def on_press(ack: AsyncAck, body: Json, action: Json) -> None:
        place = place_of(body["channel"]["id"], body.get("message") or {})
        press = Press(place, body["user"]["id"], action["value"])
        if note := await listener.pressed(press):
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
    channel = event["channel"]
    previous = event.get("previous_message") or {}
    match event.get("subtype"):
        case "message_deleted":
            await listener.deleted(place_of(channel, previous), event["deleted_ts"])
        case "message_changed":
            await _on_change(channel, previous, event["message"], me, listener)
        case _:
            if message := to_message(channel, event, me):
                await listener.message(message)


async def _on_change(
    channel: str, previous: Json, current: Json, me: BotIdentity, listener: Listener
) -> None:
    if current.get("subtype") == "tombstone":  # what is left of a deleted message with replies
        await listener.deleted(place_of(channel, current), current["ts"])
        return

    after = to_message(channel, current, me)
    before = to_message(channel, previous, me)
    if after is None:
        return
    if before is None:
        was_edited = "edited" in current
    else:
        # A link preview or a new reply also changes a message, but not what it says.
        was_edited = after.text != before.text or after.files != before.files
    if was_edited:
        await listener.edited(after)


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
