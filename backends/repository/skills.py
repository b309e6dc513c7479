"""Skills and commands: instructions that are read when a task or a person asks for them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from backends.repository.documents import Document
from backends.repository.files import Repository

SKILL_FOLDERS = (
    ".claude/skills",
    ".agents/skills",
    ".codex/skills",
    ".gemini/skills",
    ".github/skills",
    ".opencode/skills",
)
COMMAND_FOLDERS = (".claude/commands", ".agents/commands", ".opencode/commands")
MAX_DESCRIPTION_CHARS = 1_000

_USABLE_NAME = re.compile(r"[\w.:-]+")
# `$ARGUMENTS`, `$ARGUMENTS[0]` or `$1`, though not a price such as `$1.50` or `$10`.
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(?P<index>\d)\]|\b)|\$(?P<number>\d)(?![.,]?\d)")
_PLACEHOLDER_ZERO = re.compile(r"\$0(?![.,]?\d)")
_CURLY_QUOTE = re.compile("[“”„]")


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    description: str
    path: str  # from the working directory
    source: str  # one of `SKILL_FOLDERS` or `COMMAND_FOLDERS`, perhaps after "nested "
    body: str
    argument_hint: str
    for_agent: bool  # the agent may choose it unasked
    for_people: bool  # a person may ask for it by name
    is_standard: bool  # written so that any CLI that looks there would load it

    def instructions(self, arguments: str) -> str:
        """Returns the body with its placeholders filled in. One that has no argument stays."""
        words = _split_arguments(arguments)
        # Claude Code counts from $0. Older commands, and OpenCode's, count from $1.
        first_number = 0 if _PLACEHOLDER_ZERO.search(self.body) else 1

        def fill(placeholder: re.Match[str]) -> str:
            if placeholder["index"]:
                index = int(placeholder["index"])
            elif placeholder["number"]:
                index = int(placeholder["number"]) - first_number
            else:
                return arguments
            return words[index] if index < len(words) else placeholder.group()

        body = self.body.replace("${CLAUDE_SKILL_DIR}", os.path.dirname(self.path))
        return _PLACEHOLDER.sub(fill, body)


def _split_arguments(arguments: str) -> list[str]:
    straightened = _CURLY_QUOTE.sub('"', arguments)  # phones curl the quotes that people type
    try:
        return shlex.split(straightened)
    except ValueError:  # an apostrophe looks like a quote that is never closed
        return arguments.split()


@dataclass(frozen=True)
class _Candidate:
    """A file that may hold a skill or a command."""

    path: Path
    source: str
    name_from_path: str


def read_skills(repository: Repository) -> list[Skill]:
    """Returns the skills and commands, sorted by name.

    Of two with one name, the one nearer the working directory counts. In the same folder, a skill
    counts before a command.
    """
    found: dict[str, Skill] = {}
    for candidate in _candidates(repository):
        if document := repository.document(candidate.path):
            skill = _skill(document, repository.name(candidate.path), candidate)
            found.setdefault(skill.name.lower(), skill)
    return [found[name] for name in sorted(found)]


def _candidates(repository: Repository) -> Iterator[_Candidate]:
    """Yields them in order of precedence."""
    for folder in reversed(repository.folders):
        for source in folder.may_have(SKILL_FOLDERS):
            yield from _skills_in(folder.path / source, source)
        for source in folder.may_have(COMMAND_FOLDERS):
            yield from _commands_in(repository, folder.path / source, source)
    for folder in repository.folders_below:
        for source in folder.may_have(SKILL_FOLDERS):
            yield from _skills_in(folder.path / source, f"nested {source}")


def _skills_in(folder: Path, source: str) -> Iterator[_Candidate]:
    for path in sorted(folder.glob("*/SKILL.md")):
        yield _Candidate(path, source, name_from_path=path.parent.name)


def _commands_in(repository: Repository, folder: Path, source: str) -> Iterator[_Candidate]:
    """Yields a folder's commands. The one in `build/docker.md` is named `build:docker`."""
    for path in repository.markdown_below(folder):
        parts = path.relative_to(folder).with_suffix("").parts
        yield _Candidate(path, source, name_from_path=":".join(parts))


def _skill(document: Document, path: str, candidate: _Candidate) -> Skill:
    given_name = document.field("name")
    given_description = document.field("description")
    is_command = candidate.source in COMMAND_FOLDERS
    if not is_command and _USABLE_NAME.fullmatch(given_name):
        name = given_name
    else:
        name = "-".join(candidate.name_from_path.split())
    first_line = document.body.partition("\n")[0].lstrip("# ")
    description = given_description or first_line
    has_required_fields = is_command or bool(given_name and given_description)
    return Skill(
        name=name,
        description=description[:MAX_DESCRIPTION_CHARS],
        path=path,
        source=candidate.source,
        body=document.body,
        argument_hint=document.field("argument-hint"),
        for_agent=document.field("disable-model-invocation").lower() != "true",
        for_people=document.field("user-invocable").lower() != "false",
        is_standard=document.is_plain_utf8 and has_required_fields,
    )
