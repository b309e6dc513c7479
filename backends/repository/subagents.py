"""The sub-agents that a repository defines, less their hooks, servers and permission modes."""

from __future__ import annotations

import re
from dataclasses import dataclass

from backends.repository.files import Repository

FOLDER = ".claude/agents"


@dataclass(frozen=True, kw_only=True)
class Subagent:
    name: str
    description: str
    prompt: str
    model: str
    tools: tuple[str, ...]  # empty is all
    denied_tools: tuple[str, ...]


def read_subagents(repository: Repository) -> list[Subagent]:
    """Of two with one name, the one nearer the working directory counts."""
    found: dict[str, Subagent] = {}
    for folder in repository.folders:
        if not folder.may_have([FOLDER]):
            continue
        for path in repository.markdown_below(folder.path / FOLDER):
            document = repository.document(path)
            if not document or not document.body or not document.text("description"):
                continue
            name = document.text("name")
            if re.fullmatch(r"\w[\w-]*", name):
                found[name] = Subagent(
                    name=name,
                    description=document.text("description"),
                    prompt=document.body,
                    model=document.text("model"),
                    tools=_names(document.text("tools")),
                    denied_tools=_names(document.text("disallowedTools")),
                )
    return list(found.values())


def _names(listed: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[\w*-]+(?:\([^)]*\))?", listed))
