"""Tells a person who posts through an app from a bot. Both posts have `user` and `bot_id`."""

from gateway.chat.slack.block_text import blocks_text
from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.ids import BotIdentity, is_dm
from gateway.chat.slack.payloads import SlackMessage


class Authors:
    def __init__(self, me: BotIdentity, directory: SlackDirectory) -> None:
        self.me = me
        self._directory = directory

    async def credited(self, channel: str, raw: SlackMessage) -> SlackMessage:
        """The message without its app's mark, if a person sent it to the bot through that app.

        Only a mention or a DM counts. Otherwise an app that replies in someone's name could
        trade answers with the bot for ever. No other message waits for the look-up, which may
        raise `ChatError`.
        """
        may_be_a_persons = raw.has_bot_id and raw.user and raw.subtype != "bot_message"
        if not may_be_a_persons or self.me.goes_by(raw.user, raw.bot_id):
            return raw
        is_to_bot = is_dm(channel) or f"<@{self.me.user}" in raw.text + blocks_text(raw.blocks)
        if is_to_bot and await self._directory.is_human(raw.user):
            return raw.model_copy(update={"has_bot_id": False})
        return raw
