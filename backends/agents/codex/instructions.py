"""What Codex is told of a repository's set-up, beyond what it reads by itself."""

from __future__ import annotations

from backends.agents.codex.settings import is_distrusted
from backends.cli.spec import LaunchContext
from backends.repository.setup import MAX_CHARS

SKILL_FOLDERS = (".agents/skills", ".codex/skills")  # it lists these even in an untrusted project


def loaded_sources(context: LaunchContext) -> set[str]:
    """Codex follows no import, and reads no AGENTS.md below its directory."""
    return {*SKILL_FOLDERS} if is_distrusted(context) else {*SKILL_FOLDERS, "AGENTS.md"}


def developer_instructions(context: LaunchContext, limit: int = MAX_CHARS) -> str:
    """`limit` is for the repository's part, in characters."""
    setup = context.setup.text(loaded_sources(context), limit)
    return "\n\n".join(filter(None, (context.request.system_prompt, setup)))
