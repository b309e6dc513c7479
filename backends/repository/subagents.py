"""The sub-agents that a repository defines, without their hooks, servers and permission modes."""

from __future__ import annotations

import re
from dataclasses import dataclass

from backends.repository.documents import Document
from backends.repository.files import Repository

SUBAGENT_FOLDER = ".claude/agents"

_USABLE_NAME = re.compile(r"\w[\w-]*")
_TOOL = re.compile(r"[\w*-]+(?:\([^)]*\))?")  # such as `Read` or `Bash(git log:*)`


@dataclass(frozen=True, kw_only=True)
class Subagent:
    name: str
    description: str
    prompt: str
    model: str
    tools: tuple[str, ...]  # empty is all
    denied_tools: tuple[str, ...]


def read_subagents(repository: Repository) -> list[Subagent]:
    """Returns the sub-agents. Of two with one name, the one nearer the working directory counts."""
    found: dict[str, Subagent] = {}
    for folder in repository.folders:
        if not folder.may_have([SUBAGENT_FOLDER]):
            continue
        for path in repository.markdown_below(folder.path / SUBAGENT_FOLDER):
            document = repository.document(path)
            if document and _defines_a_subagent(document):
                subagent = _subagent(document)
                found[subagent.name] = subagent
    return list(found.values())


def _defines_a_subagent(document: Document) -> bool:
    if not document.body or not document.field("description"):
        return False
    return _USABLE_NAME.fullmatch(document.field("name")) is not None


def _subagent(document: Document) -> Subagent:
    return Subagent(
        name=document.field("name"),
        description=document.field("description"),
        prompt=document.body,
        model=document.field("model"),
        tools=tuple(_TOOL.findall(document.field("tools"))),
        denied_tools=tuple(_TOOL.findall(document.field("disallowedTools"))),
    )
