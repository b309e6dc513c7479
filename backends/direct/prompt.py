"""The system prompt, and the request as the model's message."""

from __future__ import annotations

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from backends.access import reads_files
from backends.direct.history import User
from backends.repository.files import Repository
from backends.repository.instructions import Instruction
from backends.repository.setup import MAX_CHARS, Setup, read_setup
from backends.text import well_formed
from backends.tools import files
from backends.tools.calls import Image, ToolError
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    Note,
    StreamCallback,
    ToolKind,
    ToolState,
    TurnRequest,
)

GUIDE = "AGENTS.md"
MAX_IMAGES = 20  # in one message

_ROLE = (
    "You are a coding agent that a team talks to from chat. Your working directory is {}. "
    "Look before you change anything, keep to what was asked, and check your work. "
    "If a call is denied, do not seek another way to the same effect. "
    "Your last message is the answer: make it complete and brief, in Markdown."
)


async def system_prompt(
    request: TurnRequest, config: BackendAdapterConfig, authorize: Authorize
) -> str:
    """Nothing in it changes from turn to turn unless it must, so that it stays cached."""
    request = await _guarding_the_guide(request, authorize)
    if reads_files(request.access, config.allowed_tools):
        setup = await read_setup(request, config)
    else:
        setup = await asyncio.to_thread(_only_the_guide, request)
    limit = min(MAX_CHARS, config.context_tokens * 4 // 5)  # characters: a fifth of the context
    parts = [_ROLE.format(request.directory), request.system_prompt, setup.text(limit=limit)]
    return well_formed("\n\n".join(filter(None, parts)))


def _only_the_guide(request: TurnRequest) -> Setup:
    repository = Repository(request.directory, request.may_read)
    text = repository.read(repository.directory / GUIDE)
    return Setup((Instruction(GUIDE, text, GUIDE),)) if text else Setup()


async def _guarding_the_guide(request: TurnRequest, authorize: Authorize) -> TurnRequest:
    """The guide is often a link to CLAUDE.md, but it could lead to a private file."""
    directory = request.directory.resolve()
    link = directory / GUIDE
    if not os.path.islink(link):
        return request
    target = Path(os.path.realpath(link))
    hidden = {link}
    if target.is_relative_to(directory):
        read = ToolState(id=GUIDE, name="Read", kind=ToolKind.READ, paths=(str(target),))
        if (await authorize(read)).allowed:
            return request
        hidden.add(target)

    def may_read(path: Path) -> bool:
        if path in hidden or path.resolve() in hidden:
            return False
        return request.may_read is None or request.may_read(path)

    return replace(request, may_read=may_read)


async def user_message(request: TurnRequest, on_event: StreamCallback) -> User:
    lines: list[str] = []
    images: list[Image] = []
    for attachment in request.attachments:
        note = ""
        if attachment.media_type.startswith("image/"):
            try:
                if len(images) == MAX_IMAGES:
                    raise ToolError(f"a message takes {MAX_IMAGES} images")
                images.append(await asyncio.to_thread(files.read_image, attachment.path.resolve()))
            except (OSError, ToolError) as error:
                note = f" (not shown: {error})"
                await on_event(Note(f"The model was not shown {attachment.path.name}: {error}."))
        if note or str(attachment.path) not in request.prompt:
            lines.append(f"Attached: {attachment.path}{note}")
    text = "\n".join([*lines, request.prompt])
    # Servers reject a blank message.
    return User(
        well_formed(text) if text.strip() else "[empty]", tuple(images), request.attachments
    )
