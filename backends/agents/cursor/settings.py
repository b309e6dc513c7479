"""The mode and the instructions that Cursor is given, in one-shot mode and over ACP alike."""

from __future__ import annotations

from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Access

DEFAULT_MODE = "agent"
_READ_ONLY_MODE = "ask"
_LOADED = ("AGENTS.md", "CLAUDE.md")  # the parts of a repository's set-up that it reads by itself


def mode_for(context: LaunchContext) -> str:
    """Cursor's mode. It never asks before it edits, so below `full` it gets one without edits."""
    if context.request.access is Access.FULL:
        return context.config.permission_mode or DEFAULT_MODE
    return _READ_ONLY_MODE


def instructions(context: LaunchContext) -> str:
    return paragraphs(context.setup.text(_LOADED), context.request.system_prompt)
