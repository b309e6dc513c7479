"""Runs the command of a `bash` tool call."""

from __future__ import annotations

import asyncio
from pathlib import Path

from backends.process.environment import agent_environment
from backends.process.spawn import run_command
from backends.sandbox import Command, Sandbox
from backends.tools.arguments import BashArguments
from backends.tools.calls import MAX_OUTPUT, ROOM_FOR_NOTE, ToolError
from backends.types import BackendAdapterConfig

MAX_COMMAND_SECONDS = 3_600
_MAX_STREAM_BYTES = MAX_OUTPUT // 2 - ROOM_FOR_NOTE  # stdout and stderr share one result


async def run_bash(
    arguments: BashArguments, directory: Path, config: BackendAdapterConfig, sandbox: Sandbox | None
) -> str:
    """Returns what the command printed. If it fails, the `ToolError` holds that instead."""
    seconds = min(arguments.timeout_seconds, MAX_COMMAND_SECONDS)
    argv = ["bash", "-c", arguments.command]
    env = agent_environment(config)
    if sandbox:
        command = await asyncio.to_thread(sandbox.enclose_tool, argv, directory, env)
    elif config.confine:
        command = Command(config.confine(argv, directory, ()), env)
    else:
        command = Command(argv, env)
    completed = await run_command(
        command.argv,
        cwd=directory,
        env=command.env,
        timeout=seconds,
        state_dir=config.state_dir,
        max_output=_MAX_STREAM_BYTES,
    )
    streams = [data.rstrip(b"\n") for data in (completed.stdout, completed.stderr) if data]
    output = b"\n".join(streams).decode(errors="replace")
    if completed.timed_out:
        raise ToolError(f"{output}\n[Ended after its limit of {seconds} s.]".lstrip())
    if completed.returncode:
        raise ToolError(f"{output}\n[Exit code {completed.returncode}.]".lstrip())
    return output or "[No output.]"
