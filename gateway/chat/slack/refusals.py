"""Slack's refusals of a place, as opposed to those of one post."""

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.chat.slack.api import SlackRefused
from gateway.model.chat import Place
from gateway.model.chat_errors import Detour, NotAllowedHere

_NOT_A_MEMBER = "the bot is not in the channel, or the channel is gone"
_RESTRICTED = "the channel's settings do not let the bot post"

# Slack's code: what it means, and where the post can go instead.
PLACE_REFUSALS = {
    "cannot_reply_to_message": ("the message takes no replies", Detour.CHANNEL),
    "channel_not_found": (_NOT_A_MEMBER, Detour.DM),
    "invalid_channel": (_NOT_A_MEMBER, Detour.DM),
    "is_archived": ("the channel is archived", Detour.DM),
    "not_in_channel": ("the bot is not in the channel", Detour.DM),
    "posting_to_channel_denied": (_RESTRICTED, Detour.DM),
    "restricted_action": (_RESTRICTED, Detour.DM),
    "restricted_action_non_threadable_channel": ("the channel has no threads", Detour.CHANNEL),
    "restricted_action_read_only_channel": ("the channel is read-only", Detour.DM),
    "restricted_action_thread_locked": ("the thread is locked", Detour.CHANNEL),
    "restricted_action_thread_only_channel": ("the channel takes only replies", Detour.THREAD),
}


class _PlaceRefused(NotAllowedHere):
    """Slack's code is for the log and for `doctor`."""

    def __init__(self, meaning: str, code: str, detour: Detour) -> None:
        super().__init__(f"{meaning} (Slack says {code})", detour)
        self._meaning = meaning

    @property
    def for_people(self) -> str:
        return self._meaning


def place_refusal(place: Place, code: str) -> NotAllowedHere:
    """The error for one of the codes in `PLACE_REFUSALS`."""
    meaning, detour = PLACE_REFUSALS[code]
    leads_back_here = detour is (Detour.THREAD if place.thread else Detour.CHANNEL)
    return _PlaceRefused(meaning, code, Detour.DM if leads_back_here else detour)


@contextmanager
def refusals_of(place: Place) -> Iterator[None]:
    """Raise `NotAllowedHere` if Slack refuses the place inside the block."""
    try:
        yield
    except SlackRefused as error:
        if error.code not in PLACE_REFUSALS:
            raise
        raise place_refusal(place, error.code) from error
