"""The Bolt app that hands Slack's events to the listener."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable

from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from gateway.chat.slack.api import Json, SlackApi, sdk_log
from gateway.chat.slack.inbound import BotIdentity, place_of, to_message
from gateway.model.chat import Listener, Press


def bolt_app(
    api: SlackApi, me: BotIdentity, listener: Listener, tell: Callable[[Press, str], None]
) -> AsyncApp:
    """Its response is 200 only once the listener has returned."""

    # Left to itself, Bolt calls auth.test, and acknowledges the event if that fails.
    async def authorize() -> AuthorizeResult:
        return AuthorizeResult(enterprise_id=None, team_id=me.team, bot_user_id=me.user)

    level = sdk_log.level
    sdk_log.setLevel(logging.ERROR)  # it warns that it ignores SLACK_BOT_TOKEN, as it should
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

    @app.event("message")
    async def on_message(event: Json) -> None:
        await _message_event(event, me, listener)

    @app.action(re.compile(r"button-\d+"))
    async def on_press(ack: AsyncAck, body: Json, action: Json) -> None:
        place = place_of(body["channel"]["id"], body.get("message") or {})
        press = Press(place, body["user"]["id"], action["value"])
        if note := await listener.pressed(press):
            tell(press, note)
        await ack()

    @app.event(re.compile(""))
    async def on_other() -> None:
        """Such as app_mention, which only repeats a message."""

    return app


async def _message_event(event: Json, me: BotIdentity, listener: Listener) -> None:
    channel, before = event["channel"], event.get("previous_message") or {}
    match event.get("subtype"):
        case "message_deleted":
            await listener.deleted(place_of(channel, before), event["deleted_ts"])
        case "message_changed" if event["message"].get("subtype") == "tombstone":
            await listener.deleted(place_of(channel, event["message"]), event["message"]["ts"])
        case "message_changed":
            now = to_message(channel, event["message"], me)
            was = to_message(channel, before, me)
            # A link preview or a new reply also changes a message, but not what it says.
            same = now and was and (now.text, now.files) == (was.text, was.files)
            if now and not same and (was or "edited" in event["message"]):
                await listener.edited(now)
        case _:
            if message := to_message(channel, event, me):
                await listener.message(message)
