"""The command line in `ACP_COMMAND`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from backends.agents.claude import acp as claude_acp
from backends.types import BackendAdapterConfig, BackendError


def command_line(config: BackendAdapterConfig) -> list[str]:
    try:
        words = shlex.split(config.acp_command or "")
    except ValueError as error:
        raise BackendError(f"ACP_COMMAND is not a valid command line: {error}.") from error
    if not words and config.cli_path:
        words = [config.cli_path]
    if not words or not words[0]:
        raise BackendError("Set ACP_COMMAND to the command line that starts an ACP agent.")
    return words


def starts_claudes_adapter(words: Sequence[str]) -> bool:
    return any(name in word for word in words for name in claude_acp.ADAPTERS)
