"""Discord's ids as times. An id is the milliseconds since 2015, followed by 22 more bits."""

from gateway.model.chat import Place

NAME = "discord"

_EPOCH_MICROSECONDS = 1_420_070_400_000_000
_IDS_PER_MILLISECOND = 1 << 22


def is_id(entry: str) -> bool:
    """Whether an entry of a list of people can be Discord's, and is not Slack's or `*`."""
    return entry.isascii() and entry.isdecimal() and len(entry) <= 19 and 0 < int(entry) < 2**63


def id_of(place: Place) -> str:
    """To Discord a thread is a channel, with an id of its own."""
    return place.thread or place.channel


def time_of(discord_id: int) -> int:
    """When an id was made, in microseconds since 1970.

    Its low bits are spread over the millisecond, so that they still order its ids.
    """
    return _EPOCH_MICROSECONDS + discord_id * 1000 // _IDS_PER_MILLISECOND


def last_id_by(at: int) -> int:
    """The greatest id whose `time_of` is not later than `at`."""
    next_microsecond = at + 1 - _EPOCH_MICROSECONDS
    return max(0, (next_microsecond * _IDS_PER_MILLISECOND - 1) // 1000)
