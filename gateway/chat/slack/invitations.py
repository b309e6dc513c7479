"""The mention that invites the bot to a channel, which gets no `message` event.

An app that does not subscribe to `app_mention` hears only that it has joined.
"""

import structlog

from gateway.chat.slack import history
from gateway.chat.slack.api import SlackApi
from gateway.chat.slack.authors import Authors
from gateway.chat.slack.ids import NAME, BotIdentity, to_microseconds
from gateway.chat.slack.payloads import SlackMessage
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Fatal
from gateway.model.platform import Listener

log = structlog.get_logger()

_LOOK_BACK_MICROSECONDS = 10 * 60 * 10**6
_MAX_THREADS = 5


def is_own_join(raw: SlackMessage, me: BotIdentity) -> bool:
    return raw.subtype in ("channel_join", "group_join") and raw.user == me.user


async def hear_invitation(
    api: SlackApi, authors: Authors, listener: Listener, channel_id: str, join: SlackMessage
) -> None:
    """Give the listener the mentions from just before the join. Catching up finds any others."""
    channel = Place(NAME, channel_id)
    after = to_microseconds(join.ts) - _LOOK_BACK_MICROSECONDS

    async def hear(place: Place) -> None:
        for message in await history.since(api, authors, place, after):
            if message.mentions_bot:
                await listener.message(message)

    try:
        await hear(channel)
        for thread in (await history.active_threads(api, channel, after))[:_MAX_THREADS]:
            await hear(thread)
    except (ChatError, Fatal) as error:
        log.warning("cannot read a channel just joined", place=channel.key, reason=str(error))
    except Exception:
        log.exception("cannot read a channel just joined", place=channel.key)
