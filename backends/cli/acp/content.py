"""What a prompt is made of: its text, its images, and the instructions that go before it."""

from __future__ import annotations

import asyncio
import base64
import re
from collections.abc import Sequence

from backends.cli.records import Json
from backends.errors import CallError
from backends.types import Attachment, ErrorKind

# Agents run a prompt that starts with one of these signs as a command, even after spaces.
_STARTS_AS_A_COMMAND = re.compile(r"[\s\ufeff]*[/$!]")


def as_plain_message(prompt: str) -> str:
    """The prompt, with a word before it if the agent would take it for a command."""
    return f"Message: {prompt}" if _STARTS_AS_A_COMMAND.match(prompt) else prompt


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


async def image_blocks(attachments: Sequence[Attachment]) -> list[Json]:
    """A block for each attachment that is an image."""
    images = [each for each in attachments if each.is_image]
    try:
        return [await asyncio.to_thread(_image_block, image) for image in images]
    except OSError as error:
        raise CallError(f"An image could not be read: {error}", ErrorKind.FAILED) from error


def _image_block(image: Attachment) -> Json:
    data = base64.b64encode(image.path.read_bytes()).decode()
    return {"type": "image", "mimeType": image.media_type, "data": data}


def is_latest_preamble(preamble: str, our_messages: Sequence[str]) -> bool:
    """Whether a session's history has this preamble, with no other version of it later on.

    A message that begins with the preamble's first line is taken to hold some version of it.
    """
    first_line = preamble.partition("\n")[0]
    for message in reversed(our_messages):
        if message.startswith(first_line):
            return message.startswith(f"{preamble}\n\n")
    return False
