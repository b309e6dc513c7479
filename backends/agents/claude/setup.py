"""Gives Claude Code the part of a repository's set-up that it does not load by itself.

Below `full` access we let it load none, because the hooks and allow rules would come too.
"""

from __future__ import annotations

import json
from pathlib import Path

from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.repository.subagents import Subagent
from backends.types import Access

_OWN_FILES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
# It gives these to the model as attachments, so they are lost when attachments are switched off.
_SENT_AS_ATTACHMENTS = (
    "nested CLAUDE.md",
    "nested CLAUDE.local.md",
    "scoped .claude/rules",
    ".claude/skills",
    ".claude/commands",
)


def missing_setup(context: LaunchContext, *, sends_attachments: bool) -> str:
    """The instructions and skills that it lacks, for its system prompt and its sub-agents'."""
    if context.request.access is not Access.FULL:
        return context.setup.text()
    loaded = [*_OWN_FILES, ".claude/rules"]
    has_own_file = any(file.source in _OWN_FILES for file in context.setup.instructions)
    if not has_own_file:
        loaded.append("AGENTS.md")  # it falls back on this one
    if sends_attachments:
        loaded += _SENT_AS_ATTACHMENTS
    imported = [f"imports of {source}" for source in loaded]
    return context.setup.text(loaded + imported)


def subagents_file(context: LaunchContext) -> Path | None:
    """A file that defines the repository's sub-agents. None if there are none, or it loads them."""
    if context.request.access is Access.FULL or not context.setup.subagents:
        return None
    definitions = {subagent.name: _definition(subagent) for subagent in context.setup.subagents}
    return context.file("agents.json", json.dumps(definitions))


def _definition(subagent: Subagent) -> Json:
    fields = {
        "description": subagent.description,
        "prompt": subagent.prompt,
        "model": subagent.model,
        "tools": subagent.tools,
        "disallowedTools": subagent.denied_tools,
    }
    return {name: value for name, value in fields.items() if value}
