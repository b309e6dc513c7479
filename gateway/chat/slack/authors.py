"""Tells a person who posts through an app from a bot. Both posts have `user` and `bot_id`."""

from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.ids import BotIdentity
from gateway.chat.slack.payloads import SlackMessage


class Authors:
    def __init__(self, me: BotIdentity, directory: SlackDirectory) -> None:
        self.me = me
        self._directory = directory

    async def credited(self, raw: SlackMessage) -> SlackMessage:
        """The message with `has_bot_id` cleared, if a person sent it through an app.

        Only a message with a bot's id needs the look-up, which may raise `ChatError`.
        """
        may_be_a_persons = raw.has_bot_id and raw.user and raw.subtype != "bot_message"
        if not may_be_a_persons or self.me.goes_by(raw.user, raw.bot_id):
            return raw
        if await self._directory.is_human(raw.user):
            return raw.model_copy(update={"has_bot_id": False})
        return raw
