"""The folder in DATA_DIR where the operator finds the text that a platform would not take."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path

import structlog

from gateway.clock import DAY, SECOND
from gateway.disk import problem_with_room
from gateway.hub.context import HubContext

_FOLDER = "undelivered"
_BETWEEN_PRUNINGS_SECONDS = 3600

log = structlog.get_logger()


async def keep(context: HubContext, key: str, text: str) -> str:
    """Returns where it is, in words fit for chat, or an empty string if it could not be kept."""
    name = f"{_FOLDER}/{key}.md"
    try:
        await asyncio.to_thread(_write, context.settings.data_dir / name, text)
    except OSError as error:
        log.warning("undelivered text not kept", key=key, error=str(error))
        return ""
    return f"DATA_DIR/{name}"


async def keep_pruning(context: HubContext) -> None:
    while True:
        before = context.clock.now() - context.settings.retention_days * DAY
        await asyncio.to_thread(_prune, context.settings.data_dir / _FOLDER, before / SECOND)
        await context.clock.sleep(_BETWEEN_PRUNINGS_SECONDS)


def _write(path: Path, text: str) -> None:
    data = text.encode(errors="replace")
    if problem := problem_with_room(path.parent, len(data)):
        raise OSError(problem)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.write_bytes(data)


def _prune(folder: Path, before_seconds: float) -> None:
    for path in folder.glob("*.md"):
        with suppress(OSError):  # the next pruning tries again
            if path.stat().st_mtime < before_seconds:
                path.unlink()
