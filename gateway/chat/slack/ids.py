"""What Slack's ids tell: a message's time and place, and whether the bot wrote it."""

from dataclasses import dataclass

from gateway.chat.slack.api import Json
from gateway.chat.slack.payloads import MessagePosition
from gateway.model.chat import Place

NAME = "slack"


@dataclass(frozen=True)
class BotIdentity:
    """The ids by which Slack knows the bot and its organisation."""

    user: str
    bot: str
    team: str
    enterprise: str  # empty outside Enterprise Grid

    def wrote(self, raw: Json) -> bool:
        return self.goes_by(raw.get("user"), raw.get("bot_id"))

    def goes_by(self, user_id: object, bot_id: object) -> bool:
        return user_id == self.user or bot_id == self.bot


def to_microseconds(timestamp: str) -> int:
    """The time in a timestamp such as "1700000000.000100", which is also a message's id."""
    seconds, _, fraction = timestamp.partition(".")
    return int(seconds + fraction.ljust(6, "0")[:6])


def to_timestamp(microseconds: int) -> str:
    seconds, fraction = divmod(max(microseconds, 0), 1_000_000)
    return f"{seconds}.{fraction:06}"


def is_user(slack_id: str) -> bool:
    return slack_id.startswith(("U", "W"))


def is_user_group(slack_id: str) -> bool:
    return slack_id.startswith("S")


def is_dm(channel: str) -> bool:
    """A DM that does not exist yet goes by its person's id. A group DM counts as a channel."""
    return channel.startswith("D") or is_user(channel)


def place_of(channel: str, message: MessagePosition | None) -> Place:
    """A thread's first message belongs to the channel, with or without replies."""
    if message is None or message.thread_ts == message.ts:
        return Place(NAME, channel)
    return Place(NAME, channel, message.thread_ts)
