"""What passes between a model and the tools.

The direct backends store these dataclasses in their histories, so a field is never renamed.
"""

from __future__ import annotations

import base64
from dataclasses import dataclass

from pydantic import with_config

from backends.text import image_type

# A search or an edit also asks whether a file may be read. That request has the tool call's id with
# this after it.
READ_CHECK_SUFFIX = ":read"

MAX_OUTPUT = 30_000  # characters in one result
ROOM_FOR_NOTE = 100  # characters that a long output leaves free, to say that there is more
MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, which every vendor takes


class ToolError(Exception):
    """A tool call failed. The message is for the model, and says what to do instead."""


@with_config(extra="forbid")
@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@with_config(extra="forbid")
@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them: perhaps not JSON


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


def as_image(data: bytes) -> Image:
    """Raises `ToolError` unless the data is an image that every vendor takes."""
    media_type = image_type(data)
    if media_type is None:
        raise ToolError("it is not a PNG, JPEG, GIF or WebP image")
    if len(data) > MAX_IMAGE_BYTES:
        raise ToolError(f"the image is over the limit of {MAX_IMAGE_BYTES:,} bytes")
    return Image(media_type, base64.b64encode(data).decode())
