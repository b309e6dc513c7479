"""What to leave out of a request that the model's server will not take.

A server does not say which part it objects to, and a CLI may keep that part in its session.
So the request is tried with less and less, until only the person's own words are left, or what
caused a turn that no person started.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.model.runner import Exchange

_WORD_WITH_DIGIT = re.compile(r"\S*\d\S*")  # such as a request's id, which differs each time
_COMPARED_CHARS = 400


@dataclass(frozen=True, kw_only=True)
class Omission:
    """What one try goes without."""

    images: bool = False
    quotations: bool = False  # the recap, and the messages above the request
    session: bool = False

    def notice(self, backend: str) -> str:
        """Tells the thread that the agent went on without these things."""
        ways = []
        if self.session:
            ways.append("in a new session" if self.quotations else "in a new session with a recap")
        if self.images:
            ways.append("without the attached images")
        if self.quotations:
            ways.append("without the earlier messages that were quoted to it")
        refused = "something in this conversation" if self.session else "part of the request"
        return f"The model's server refused {refused}, so {backend} went on {', '.join(ways)}."


def omissions_to_try(
    *,
    has_images: bool,
    has_session: bool,
    quotes_to_same_session: bool,
    quotes_to_new_session: bool,
) -> list[Omission]:
    """The tries, with the smallest loss first. Each leaves out only things that are there."""
    candidates = [
        Omission(images=has_images),
        Omission(images=has_images, quotations=quotes_to_same_session),
        Omission(images=has_images, session=has_session),
        Omission(images=has_images, session=has_session, quotations=quotes_to_new_session),
    ]
    return [omission for omission in dict.fromkeys(candidates) if omission != Omission()]


def is_repeated(error: str, history: Sequence[Exchange]) -> bool:
    """Whether the conversation's previous turn ended with the same error."""
    if not history:
        return False
    gist = _gist(error[:_COMPARED_CHARS])
    return bool(gist) and _gist(history[-1].answer).startswith(gist)


def _gist(error: str) -> str:
    return _WORD_WITH_DIGIT.sub("", error).strip()
