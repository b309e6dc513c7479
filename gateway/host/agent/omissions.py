"""What to leave out of a request that the model's server will not take.

A server does not say which part it objects to, and a CLI may keep that part in its session.
So the request is tried with less and less, until only the person's own words are left.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from backends.text import clip
from gateway.model.runner import Exchange

LEFT_OUT = (
    "The model's server refused this message, so it is left out and the conversation can go on. "
    "If every message is refused, the operator should check the model's settings."
)
IMAGES_LEFT_OUT = "The request came with an image, which is left out: the server refused it."

_WORD_WITH_DIGIT = re.compile(r"\S*\d\S*")  # such as a request's id
_COMPARED_CHARS = 300


@dataclass(frozen=True, kw_only=True)
class Omission:
    images: bool = False
    quotations: bool = False  # the recap, and the messages above the request
    session: bool = False

    def notice(self, backend: str, error: str) -> str:
        changes = []
        if self.session:
            changes.append("in a new session" + ("" if self.quotations else " with a recap"))
        if self.images:
            changes.append("without the attached images")
        if self.quotations:
            changes.append("without the earlier messages that were quoted to it")
        refused = "something in this conversation" if self.session else "part of the request"
        return (
            f"The model's server refused {refused}, so {backend} went on {', '.join(changes)}. "
            f"The error was: {clip(error, 500)}"
        )


def omissions_to_try(
    *, has_images: bool, has_session: bool, quotes_to_session: bool, quotes_anew: bool
) -> list[Omission]:
    """The smallest loss first. None leaves out what is not there."""
    steps = [
        Omission(images=has_images),
        Omission(images=has_images, quotations=quotes_to_session),
        Omission(images=has_images, session=has_session),
        Omission(images=has_images, session=has_session, quotations=quotes_anew),
    ]
    return [step for step in dict.fromkeys(steps) if step != Omission()]


def is_repeated(error: str, history: Sequence[Exchange]) -> bool:
    """Whether the conversation's previous turn ended with the same error."""
    if not history:
        return False
    gist = _WORD_WITH_DIGIT.sub("", error[:_COMPARED_CHARS]).strip()
    return bool(gist) and _WORD_WITH_DIGIT.sub("", history[-1].answer).strip().startswith(gist)
