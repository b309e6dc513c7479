"""Skills and commands: instructions that are read when a task or a person calls for them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from backends.repository.files import Document, Repository

SKILL_FOLDERS = (
    ".claude/skills",
    ".agents/skills",
    ".codex/skills",
    ".gemini/skills",
    ".github/skills",
    ".opencode/skills",
)
COMMAND_FOLDERS = (".claude/commands", ".agents/commands", ".opencode/commands")
MAX_DESCRIPTION = 1_000

_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d)\]|\b)|\$(\d)(?![.,]?\d)")


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    description: str
    path: str  # from the working directory
    source: str  # one of `SKILL_FOLDERS` or `COMMAND_FOLDERS`, perhaps after "nested "
    body: str
    argument_hint: str
    for_agent: bool  # the agent may choose it unasked
    for_people: bool
    is_standard: bool  # written so that any CLI that looks there would load it

    def instructions(self, arguments: str) -> str:
        """The body, with the arguments in their places."""
        try:
            words = shlex.split(re.sub("[“”„]", '"', arguments))  # as phones curl them
        except ValueError:  # an apostrophe
            words = arguments.split()
        # Claude Code counts from $0. Older commands, and OpenCode's, count from $1.
        first = 0 if re.search(r"\$0(?![.,]?\d)", self.body) else 1

        def fill(placeholder: re.Match[str]) -> str:
            if placeholder[1]:
                index = int(placeholder[1])
            elif placeholder[2]:
                index = int(placeholder[2]) - first
            else:
                return arguments
            return words[index] if index < len(words) else placeholder[0]

        folder = os.path.dirname(self.path)
        return _PLACEHOLDER.sub(fill, self.body.replace("${CLAUDE_SKILL_DIR}", folder))


def read_skills(repository: Repository) -> list[Skill]:
    """Of two with one name, the one nearer the working directory counts, and a skill wins."""
    found: dict[str, Skill] = {}
    for path, source, usual_name in _candidates(repository):
        if document := repository.document(path):
            skill = _skill(document, repository.name(path), source, usual_name)
            found.setdefault(skill.name.lower(), skill)
    return [found[name] for name in sorted(found)]


def _candidates(repository: Repository) -> Iterator[tuple[Path, str, str]]:
    """Each file, its source, and the name that its place gives it."""
    for folder in reversed(repository.folders):
        for source in folder.may_have(SKILL_FOLDERS):
            yield from _skills_in(folder.path / source, source)
        for source in folder.may_have(COMMAND_FOLDERS):
            for path in repository.markdown_below(folder.path / source):
                parts = path.relative_to(folder.path / source).with_suffix("").parts
                yield path, source, ":".join(parts)
    for folder in repository.folders_below:
        for source in folder.may_have(SKILL_FOLDERS):
            yield from _skills_in(folder.path / source, f"nested {source}")


def _skills_in(folder: Path, source: str) -> Iterator[tuple[Path, str, str]]:
    for path in sorted(folder.glob("*/SKILL.md")):
        yield path, source, path.parent.name


def _skill(document: Document, path: str, source: str, usual_name: str) -> Skill:
    given_name = document.text("name")
    is_command = source in COMMAND_FOLDERS
    has_fields = bool(given_name and document.text("description"))
    is_usable = not is_command and re.fullmatch(r"[\w.:-]+", given_name)
    first_line = document.body.partition("\n")[0].lstrip("# ")
    return Skill(
        name=given_name if is_usable else "-".join(usual_name.split()),
        description=(document.text("description") or first_line)[:MAX_DESCRIPTION],
        path=path,
        source=source,
        body=document.body,
        argument_hint=document.text("argument-hint"),
        for_agent=document.text("disable-model-invocation").lower() != "true",
        is_standard=document.is_plain and (is_command or has_fields),
        for_people=document.text("user-invocable").lower() != "false",
    )
