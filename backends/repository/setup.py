"""A repository's instructions and skills, as text for any agent's system prompt.

A CLI loads these together with the repository's hooks, servers and allow rules, or not at all,
and most know only their own vendor's files. So we read them, and give each agent what it lacks.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from backends.access import reads_files
from backends.repository.denials import Denials, read_denials
from backends.repository.files import Repository
from backends.repository.instructions import Instruction, read_instructions
from backends.repository.skills import Skill, read_skills
from backends.repository.subagents import Subagent, read_subagents
from backends.text import well_formed
from backends.types import BackendAdapterConfig, TurnRequest

MAX_CHARS = 100_000
_MAX_NAMED = 100  # files that are named and not included

_INSTRUCTIONS = "# The repository's instructions\n\nFollow these as you work."
_NOT_INCLUDED = "Also read each of these before you work on what it applies to:"
_SKILLS = (
    "# The repository's skills\n\n"
    "When a task fits one of these, read its file and follow it. Paths in a skill start from its "
    "folder. Where it has !`command`, run that command and use the output."
)


@dataclass(frozen=True)
class Setup:
    instructions: tuple[Instruction, ...] = ()
    skills: tuple[Skill, ...] = ()
    subagents: tuple[Subagent, ...] = ()
    denials: Denials = field(default_factory=Denials)

    def text(self, loaded: Collection[str] = (), limit: int = MAX_CHARS) -> str:
        """`loaded` names the sources that the CLI reads by itself. `limit` is in characters.

        Past its share of the limit, a file is only named, for the agent to read when it needs to.
        """
        parts = [self._instructions(loaded, limit), self._skills(loaded, limit // 5)]
        return well_formed("\n\n".join(filter(None, parts)))

    def _instructions(self, loaded: Collection[str], limit: int) -> str:
        general_room, local_room = limit * 13 // 20, limit * 3 // 20
        sections: list[str] = []
        named: list[str] = []
        for instruction in self._lacking(loaded):
            text, title = instruction.text, _title(instruction)
            if instruction.applies_to and len(text) <= local_room:
                sections.append(f"## {title}\n\n{text}")
                local_room -= len(text)
            elif not instruction.applies_to and general_room > 0:
                cut = "\n[Cut here: read the file for the rest.]" if text[general_room:] else ""
                sections.append(f"## {title}\n\n{text[:general_room]}{cut}")
                general_room -= len(text)
            else:
                named.append(f"- {title}")
        if named:
            sections.append("\n".join([_NOT_INCLUDED, *named[:_MAX_NAMED]]))
        return "\n\n".join([_INSTRUCTIONS, *sections]) if sections else ""

    def _lacking(self, loaded: Collection[str]) -> Iterator[Instruction]:
        """Often AGENTS.md is a copy of CLAUDE.md, a link to it, or its import."""
        held = [each for each in self.instructions if _is_loaded(each, loaded)]
        known = {(each.applies_to, each.text) for each in held}
        for instruction in self.instructions:
            content = (instruction.applies_to, instruction.text)
            if content not in known:
                known.add(content)
                yield instruction

    def _skills(self, loaded: Collection[str], limit: int) -> str:
        skills = [each for each in self.skills if each.for_agent and not _is_loaded(each, loaded)]
        if not skills:
            return ""
        share = limit // len(skills)
        lines = [f"- {each.name} ({each.path}): {each.description[:share]}" for each in skills]
        return "\n".join([_SKILLS, *lines])


async def read_setup(request: TurnRequest, config: BackendAdapterConfig) -> Setup:
    """Empty for an agent that may read no file."""
    if not reads_files(request.access, config.allowed_tools):
        return Setup()
    return await asyncio.to_thread(_read, request)


def _read(request: TurnRequest) -> Setup:
    repository = Repository(request.directory, request.may_read)
    return Setup(
        instructions=tuple(read_instructions(repository)),
        skills=tuple(read_skills(repository)),
        subagents=tuple(read_subagents(repository)),
        denials=read_denials(request.directory),
    )


def _is_loaded(file: Instruction | Skill, loaded: Collection[str]) -> bool:
    return file.is_standard and file.source in loaded


def _title(instruction: Instruction) -> str:
    if instruction.applies_to:
        return f"{instruction.path} (applies to {instruction.applies_to})"
    return instruction.path
