"""How a request to a chat platform can fail."""

from __future__ import annotations

from enum import StrEnum

_DEFAULT_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 300.0


class ChatError(Exception):
    """A request failed. Unless a subclass says otherwise, it may have taken effect."""

    @property
    def for_people(self) -> str:
        """The reason as chat shows it, after a colon. The log gets the error's own text."""
        return str(self)


class RetryLater(ChatError):
    """The platform did not act, and says how long to wait.

    A limit on posts is taken to hold for a channel with all of its threads, and any other for the
    whole platform, unless it is `of_place_alone`.
    """

    def __init__(self, seconds: float, *, of_place_alone: bool = False) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = _sensible_wait(seconds)
        self.of_place_alone = of_place_alone


def _sensible_wait(seconds: float) -> float:
    """Bound the wait, so that an odd header causes neither a busy loop nor days of silence."""
    if seconds > 0:  # not so for NaN
        return min(seconds, _LONGEST_WAIT_SECONDS)
    return _DEFAULT_WAIT_SECONDS


class PlatformDown(ChatError):
    """The request was not made, since the platform is not logged in. No request would work now."""


class Refused(ChatError):
    """Trying again will not help: the place is gone, or a permission is missing."""


class Detour(StrEnum):
    """Where else a post can go. None of them shows it to anyone who could not see its place."""

    THREAD = "thread"  # the channel takes only replies
    CHANNEL = "channel"  # the thread takes no posts, and has the same readers as its channel
    DM = "dm"


class NotAllowedHere(Refused):
    """The place takes no post of the bot's, in any form."""

    def __init__(self, reason: str, detour: Detour = Detour.DM) -> None:
        super().__init__(reason)
        self.detour = detour


class Fatal(Exception):
    """The bot cannot work at all, as with a revoked token. The message names the fix.

    It is not a `ChatError`, so it passes through the handlers that retry or carry on.
    """
