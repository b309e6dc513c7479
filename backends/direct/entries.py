"""The entries of a session's history, in a form of our own that serves every vendor.

These dataclasses are stored, so a field is never renamed.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import with_config

from backends.tools.calls import Image, ToolCall, ToolResult
from backends.types import Attachment


@dataclass(frozen=True)
class User:
    """A message to the model."""

    text: str
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()  # the tools may still read them in later calls


@with_config(extra="forbid")
@dataclass(frozen=True)
class Thought:
    """Reasoning, as older histories hold it. Newer ones keep it in `OriginalReply`."""

    text: str = ""
    signature: str = ""
    redacted: str = ""


@with_config(extra="forbid")
@dataclass(frozen=True)
class OriginalReply:
    """A reply in its API's own shape, with the reasoning and whatever else the server wants back.

    It has a part for each tool call, in order. Their ids and arguments are taken from
    `Assistant.calls`, since we may have had to replace what the server sent.
    """

    api: str
    parts: list[dict[str, Any]]


@dataclass(frozen=True)
class Assistant:
    """A message from the model."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    thoughts: tuple[Thought, ...] = ()
    context_tokens: int = 0  # the server's count of all up to and including this; 0 is unknown
    original: OriginalReply | None = None

    def original_parts(self, api: str) -> list[dict[str, Any]]:
        """Returns the reply's original parts if that API gave them. No other would take them."""
        if self.original and self.original.api == api:
            return self.original.parts
        return []

    def without_reasoning(self) -> Assistant:
        return replace(self, thoughts=(), original=None)


Entry = User | Assistant | ToolResult

NO_ANSWER = Assistant("[This turn ended without an answer.]")


def attachments_in(entries: Iterable[Entry]) -> tuple[Attachment, ...]:
    attachments: list[Attachment] = []
    for entry in entries:
        if isinstance(entry, User):
            attachments.extend(entry.attachments)
    return tuple(attachments)
