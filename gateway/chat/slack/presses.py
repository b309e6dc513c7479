"""Presses of the bot's buttons."""

import structlog

from gateway.chat.payloads import skipped_if_unreadable
from gateway.chat.slack.api import Json, SlackApi
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.ids import place_of
from gateway.chat.slack.payloads import BlockActions
from gateway.model.chat import Press
from gateway.model.chat_errors import ChatError, Fatal

log = structlog.get_logger()


def to_press(body: Json) -> Press | None:
    with skipped_if_unreadable("a press of a Slack button"):
        raw = BlockActions.read(body)
        return Press(place_of(raw.channel.id, raw.message), raw.user.id, raw.actions[0].value)
    return None


async def tell_presser(api: SlackApi, press: Press, note: str) -> None:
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
