"""`threadhand enter`: continues a conversation's session in this terminal, inside its sandbox."""

from __future__ import annotations

import asyncio
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import psutil

from backends.errors import CallError
from backends.registry import create_backend
from backends.sandbox import Command
from backends.types import Access, BackendError, SandboxedProgram, TurnRequest
from gateway.cli.loading import load_and_start_log
from gateway.host.layout import DataLayout
from gateway.host.sandbox.handoff import Handoff
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.settings import Settings


async def enter(env_file: Path | None, conversation: str) -> int:
    """Returns the agent's exit code."""
    # The terminal may lack the daemon's variables, and that must not leave the agent unconfined.
    settings = load_and_start_log(env_file, quiet=True, overrides={"SANDBOX": "bubblewrap"})
    handoff = _find_handoff(settings, conversation)
    settings = settings.model_copy(update={"network_allow": handoff.network_allow})
    # The conversation may have come under `auto` since it was handed off.
    boundary_mark = DataLayout(settings.data_dir).boundary_mark(conversation)
    is_closed = handoff.is_closed or boundary_mark.exists()

    async with AsyncExitStack() as stack:
        sandboxes = await Sandboxes.open(settings, handoff.directory)
        assert sandboxes
        stack.push_async_callback(sandboxes.close)
        sandbox = await stack.enter_async_context(
            sandboxes.of_conversation(conversation, within_boundary=is_closed)
        )
        if sandbox.outlet:
            sandbox.outlet.hosts.use_grants(handoff.grants)
        adapter = create_backend(handoff.backend, settings.backend_config(handoff.backend))
        stack.push_async_callback(adapter.close)
        if not isinstance(adapter, SandboxedProgram):
            raise BackendError(f"{handoff.backend} has no terminal program.")
        request = TurnRequest(
            prompt="",
            directory=handoff.directory,
            session_id=handoff.session_id,
            access=Access.FULL,  # in a terminal, the CLI asks the person who sits there
            sandbox=sandbox,
        )
        try:
            command = await stack.enter_async_context(adapter.in_terminal(request))
        except CallError as error:
            raise BackendError(str(error)) from error
        return await _run_in_this_terminal(command, handoff.directory)


def _find_handoff(settings: Settings, conversation: str) -> Handoff:
    is_a_name = conversation == Path(conversation).name and not conversation.startswith(".")
    layout = DataLayout(settings.data_dir)
    if is_a_name and (handoff := Handoff.load(layout.sandbox(conversation).handoff)):
        return handoff
    raise BackendError(
        f"No conversation {conversation!r} has been handed off in {settings.data_dir}. Send "
        "`!handoff` in it, and run the command that it gives, as the user that runs the agents."
    )


async def _run_in_this_terminal(command: Command, directory: Path) -> int:
    process = await asyncio.create_subprocess_exec(*command.argv, cwd=directory, env=command.env)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGWINCH, _pass_on_resize, process.pid)
    try:
        return await process.wait()
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        if process.returncode is None:
            process.kill()
            await process.wait()


def _pass_on_resize(sandbox_pid: int) -> None:
    """Tell the sandbox's processes that the window's size has changed.

    The terminal cannot: they are detached from it, so that they cannot type commands into it.
    """
    with suppress(psutil.Error):
        for process in psutil.Process(sandbox_pid).children(recursive=True):
            with suppress(psutil.Error):
                process.send_signal(signal.SIGWINCH)
