"""What passes between a model and the tools."""

from __future__ import annotations

import base64
from dataclasses import dataclass

MAX_OUTPUT = 30_000  # characters in one result
MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, which every vendor takes


class ToolError(Exception):
    """A call failed. The message is for the model, and says what to do instead."""


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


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


def image_type(head: bytes) -> str | None:
    """Go by content: vendors reject an image whose declared type is wrong."""
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if head.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if head.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    return None


def as_image(data: bytes) -> Image:
    media_type = image_type(data)
    if media_type is None:
        raise ToolError("it is not a PNG, JPEG, GIF or WebP image")
    if len(data) > MAX_IMAGE_BYTES:
        raise ToolError(f"the image is over the limit of {MAX_IMAGE_BYTES:,} bytes")
    return Image(media_type, base64.b64encode(data).decode())


def clip(text: str, limit: int = MAX_OUTPUT) -> str:
    """Keep both ends: one says what began, the other how it ended."""
    if len(text) <= limit:
        return text
    half = limit // 2
    left_out = len(text) - 2 * half
    return f"{text[:half]}\n[{left_out:,} characters left out]\n{text[len(text) - half :]}"


def well_formed(text: str) -> str:
    """JSON and file names can both yield half a surrogate pair, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
