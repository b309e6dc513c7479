"""Starts a hub whose only chat platform is this terminal, for `chat` and `ask`."""

from __future__ import annotations

import asyncio
import re
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gateway import app
from gateway.chat.terminal import TerminalPlatform
from gateway.settings import Settings, SettingsError
from gateway.store.locks import has_had_daemon, this_process

_CONVERSATION_NAME = re.compile(r"[^:\x00-\x1f]{1,200}")


@asynccontextmanager
async def open_terminal(settings: Settings, conversation: str) -> AsyncIterator[TerminalPlatform]:
    """Run a hub for the length of the block, and yield the platform through which to talk to it."""
    if not _CONVERSATION_NAME.fullmatch(conversation):
        raise SettingsError("--conversation: give a name of up to 200 characters, with no colon.")
    app.make_data_dir(settings)
    # Old data in a daemon's folder is left for it to prune, since its settings may not be ours.
    prunes = not has_had_daemon(settings.data_dir)
    _cancel_this_task_on(signal.SIGTERM, signal.SIGHUP)
    terminal = TerminalPlatform(conversation)
    workspace = settings.workspace_dir or Path.cwd()
    async with app.running(
        settings, workspace, [terminal], owner=this_process(), observer=terminal, prunes=prunes
    ):
        yield terminal


def _cancel_this_task_on(*signals: signal.Signals) -> None:
    """Cancelling lets the hub stop its agents, which the default action of a signal would not."""
    task = asyncio.current_task()
    assert task
    loop = asyncio.get_running_loop()
    for signal_number in signals:
        loop.add_signal_handler(signal_number, task.cancel)
