"""What Codex is told of a repository's set-up, beyond what it reads by itself."""

from __future__ import annotations

from backends.agents.codex.settings import is_distrusted
from backends.cli.spec import LaunchContext
from backends.repository.setup import MAX_CHARS
from backends.text import paragraphs

SKILL_FOLDERS = (".agents/skills", ".codex/skills")  # it lists these even in an untrusted project


def loaded_sources(context: LaunchContext) -> set[str]:
    """What Codex reads by itself. It follows no import, and reads no AGENTS.md in a subfolder."""
    sources = set(SKILL_FOLDERS)
    if not is_distrusted(context):
        sources.add("AGENTS.md")
    return sources


def developer_instructions(context: LaunchContext, setup_limit: int = MAX_CHARS) -> str:
    """The system prompt, and up to `setup_limit` characters of the set-up that Codex lacks."""
    setup = context.setup.text(loaded_sources(context), setup_limit)
    return paragraphs(context.request.system_prompt, setup)
