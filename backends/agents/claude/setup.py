"""Gives Claude Code the part of a repository's set-up that it does not load by itself.

Below `full` it loads none, because it would take the hooks and allow rules along.
"""

from __future__ import annotations

import json

from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.repository.subagents import Subagent
from backends.types import Access

_OWN_FILES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
# It sends these as attachments, so they go when attachments are switched off.
_ATTACHED = ("nested CLAUDE.md", "nested CLAUDE.local.md", "scoped .claude/rules")
_LISTED = (".claude/skills", ".claude/commands")


def missing_text(context: LaunchContext, *, attachments: bool) -> str:
    """The instructions and skills that it lacks, for its system prompt and its sub-agents'."""
    if context.request.access is not Access.FULL:
        return context.setup.text()
    loaded = [*_OWN_FILES, ".claude/rules"]
    if not any(each.source in _OWN_FILES for each in context.setup.instructions):
        loaded.append("AGENTS.md")
    if attachments:
        loaded += [*_ATTACHED, *_LISTED]
    return context.setup.text([*loaded, *(f"imports of {source}" for source in loaded)])


def subagent_flags(context: LaunchContext) -> list[str]:
    if context.request.access is Access.FULL or not context.setup.subagents:
        return []
    definitions = {each.name: _definition(each) for each in context.setup.subagents}
    return ["--agents", str(context.file("agents.json", json.dumps(definitions)))]


def _definition(subagent: Subagent) -> Json:
    fields = {
        "description": subagent.description,
        "prompt": subagent.prompt,
        "model": subagent.model,
        "tools": subagent.tools,
        "disallowedTools": subagent.denied_tools,
    }
    return {name: value for name, value in fields.items() if value}
