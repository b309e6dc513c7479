"""The system prompt, and the request as the model's message."""

from __future__ import annotations

import asyncio
from pathlib import Path

from backends.api.history import User
from backends.content import well_formed
from backends.tools import files
from backends.tools.calls import Image, ToolError
from backends.types import Authorize, ToolKind, ToolState, TurnRequest

MAX_GUIDE_BYTES = 64_000
MAX_IMAGES = 20  # in one message

_ROLE = (
    "You are a coding agent that a team talks to from chat. Your working directory is {}. "
    "Look before you change anything, keep to what was asked, and check your work. "
    "If a call is denied, do not seek another way to the same effect. "
    "People see only your last message: make it complete and brief, in Markdown."
)


async def system_prompt(request: TurnRequest, authorize: Authorize) -> str:
    """Nothing in it changes from turn to turn unless it must, so that it stays cached."""
    parts = [_ROLE.format(request.directory), request.system_prompt]
    if guide := await _guide(request.directory, authorize):
        parts.append(f"The repository's AGENTS.md:\n\n{guide}")
    return well_formed("\n\n".join(filter(None, parts)))


async def _guide(directory: Path, authorize: Authorize) -> str:
    path = directory / "AGENTS.md"
    try:
        if path.is_symlink():  # often to CLAUDE.md, but it could lead to a private file
            path = files.resolve_inside(directory.resolve(), path.name)
            read = ToolState(id="AGENTS.md", name="Read", kind=ToolKind.READ, paths=(str(path),))
            if not (await authorize(read)).allowed:
                return ""
        with files.open_regular(path) as file:
            text = file.read(MAX_GUIDE_BYTES).decode("utf-8-sig", errors="replace")
            return f"{text}\n[Cut here: read the file for the rest.]" if file.read(1) else text
    except (OSError, ToolError):
        return ""


async def user_message(request: TurnRequest) -> User:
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
        if note or str(attachment.path) not in request.prompt:
            lines.append(f"Attached: {attachment.path}{note}")
    text = "\n".join([*lines, request.prompt])
    # Servers reject a blank message.
    return User(
        well_formed(text) if text.strip() else "[empty]", tuple(images), request.attachments
    )
