"""What every kind of card is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from backends.types import PermissionOption
from gateway.masking import MASK
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button
from gateway.text import code, plain, visible, visible_line
from gateway.tool_text.paths import ALL_ATTACHMENTS, ATTACHMENTS, NOT_A_MARKER, WORKSPACE

_MASKED = (
    f"**A value is masked here.** {code(MASK)} stands for a secret, or for what looks like one. "
    "The agent uses the real text."
)
_ESCAPED = r"**This holds hidden characters.** They are written as escapes, such as `\u200b`."
_MEANINGS = {
    WORKSPACE: "the folder that this conversation works in",
    ATTACHMENTS: "the folder of the files that came with the request",
    ALL_ATTACHMENTS: "the folder of all files that were sent to this conversation",
    NOT_A_MARKER: "a ‹ that the agent wrote itself, and names no folder of ours",
}


def heading(question: str, requester_name: str, where: str = "") -> str:
    """A card's first line, which is what a notification shows. `question` is Markdown."""
    place = f", in {as_name(where)}" if where else ""
    return f"**{question}?** For {plain(requester_name)}{place}"


def as_name(text: str) -> str:
    return code(visible_line(text))


def caveats(originals: Sequence[str], shown: Callable[[str], str] = visible) -> list[str]:
    """What a card must say if it does not show these texts letter for letter."""
    remarks = []
    if any(MASK in text for text in originals):
        remarks.append(_MASKED)
    if any(shown(text) != text for text in originals):
        remarks.append(_ESCAPED)
    return remarks


def meanings_of_markers(text: str) -> str:
    return " ".join(
        f"{code(marker)} is {meaning}." for marker, meaning in _MEANINGS.items() if marker in text
    )


def allow_button(approval_id: str) -> Button:
    return Button("Allow", decision(approval_id, PermissionOption.ALLOW), "primary")


def deny_button(approval_id: str) -> Button:
    return Button("Deny", decision(approval_id, PermissionOption.DENY), "danger")


def decision(approval_id: str, choice: str) -> str:
    return Action(Verb.DECIDE, approval_id, choice).encode()
