"""Writes a request as the message that Claude Code reads from its standard input."""

from __future__ import annotations

import asyncio
import base64
import uuid
from collections.abc import Iterable
from contextlib import suppress

from backends.agents.claude.result import COMPACT_COMMAND
from backends.cli.records import Json
from backends.types import Attachment, TurnRequest

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def user_message(request: TurnRequest) -> Json:
    """The record to send. Its `uuid` comes back in the result that answers it."""
    envelope = {"type": "user", "uuid": str(uuid.uuid4())}
    if request.compact:
        return {**envelope, "message": {"role": "user", "content": COMPACT_COMMAND}}
    content = []
    if request.attachments:
        content = await asyncio.to_thread(_image_blocks, request.attachments)
    content.append({"type": "text", "text": request.prompt})
    # `client_composed` keeps slash commands and `@path` in the text from acting.
    return {**envelope, "message": {"role": "user", "content": content}, "client_composed": True}


def _image_blocks(attachments: Iterable[Attachment]) -> list[Json]:
    """A block for each image. One that cannot be read is left out."""
    blocks = []
    for attachment in attachments:
        if attachment.media_type not in _IMAGE_TYPES:
            continue
        with suppress(OSError):
            data = base64.b64encode(attachment.path.read_bytes()).decode()
            source = {"type": "base64", "media_type": attachment.media_type, "data": data}
            blocks.append({"type": "image", "source": source})
    return blocks
