"""Brings a session into a conversation's sandbox. OpenCode keeps all sessions in one database."""

from __future__ import annotations

import asyncio
import re

from backends.agents.opencode.environment import has_database
from backends.agents.opencode.project_code import refuse_plugins
from backends.beneath import write_beneath
from backends.cli.confined.moving_in import Move
from backends.cli.spec import LaunchContext

_SESSION_ID = re.compile(r"ses_\w+")


async def move_in(context: LaunchContext, move: Move) -> None:
    """Exports the session, and imports it inside, which ties it to the working directory.

    If a step fails, the call then reports the session as lost.
    """
    if not _SESSION_ID.fullmatch(move.session_id):
        return
    refuse_plugins(context)
    export = ["export", "--pure", move.session_id]
    # One that is inside already, under another directory, is newer than the operator's.
    exported = await move.run_inside(export) if has_database(context) else None
    if exported is None or exported.returncode:
        exported = await move.run_outside(export)
    if exported.returncode:
        return
    file = context.folder / f"{move.session_id}.json"
    try:
        await asyncio.to_thread(write_beneath, move.sandbox.handed_files, file, exported.stdout)
        await move.run_inside(["import", "--pure", str(file)])
    finally:
        file.unlink(missing_ok=True)
