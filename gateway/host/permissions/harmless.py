"""Whether a tool call surely only reads, so that a turn which is cut short during it can resume."""

from __future__ import annotations

from pathlib import Path

from backends.types import ToolKind, ToolState
from gateway.host.permissions.command_lines import CommandLineCheck
from gateway.host.permissions.hidden_files import HiddenFiles
from gateway.host.permissions.paths import real_path
from gateway.host.permissions.tool_calls import is_well_formed


def is_harmless_command(tool_call: ToolState, directory: Path) -> bool:
    """Whether it is a command that changes nothing. Only `Rules.judge` says whether it may run."""
    if tool_call.kind is not ToolKind.EXECUTE or not is_well_formed(tool_call):
        return False
    root = real_path(directory)
    check = CommandLineCheck(root, readable=[Path("/")], hidden=HiddenFiles(root))
    return check.commands_that_act(tool_call.command, root / tool_call.directory) == []
