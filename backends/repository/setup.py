"""A repository's instructions and skills, as text for any agent's system prompt.

A CLI loads these together with the repository's hooks, servers and allow rules, or not at all,
and most know only their own vendor's files. So we read them, and give each agent what it lacks.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from backends.access import reads_files
from backends.repository.denials import Denials, read_denials
from backends.repository.files import Repository
from backends.repository.instructions import Instruction, read_instructions
from backends.repository.skills import Skill, read_skills
from backends.repository.subagents import Subagent, read_subagents
from backends.text import paragraphs, well_formed
from backends.types import BackendAdapterConfig, TurnRequest

MAX_CHARS = 100_000
# How the limit on characters is shared out.
_GENERAL_PERCENT = 65  # instructions that apply everywhere
_LOCAL_PERCENT = 15  # instructions for some paths only
_SKILLS_PERCENT = 20
_MAX_ONLY_NAMED = 100  # files that are named and not included

_INSTRUCTIONS_HEADING = "# The repository's instructions\n\nFollow these as you work."
_ONLY_NAMED_HEADING = "Also read each of these before you work on what it applies to:"
_SKILLS_HEADING = (
    "# The repository's skills\n\n"
    "When a task fits one of these, read its file and follow it. Paths in a skill start from its "
    "folder. Where it has !`command`, run that command and use the output."
)


@dataclass(frozen=True)
class Setup:
    """All that a repository says to its agents."""

    instructions: tuple[Instruction, ...] = ()
    skills: tuple[Skill, ...] = ()
    subagents: tuple[Subagent, ...] = ()
    denials: Denials = field(default_factory=Denials)

    def text(self, loaded: Collection[str] = (), limit: int = MAX_CHARS) -> str:
        """Returns the instructions and skills that an agent lacks, for its system prompt.

        `loaded` names the sources that the CLI reads by itself. `limit` is in characters. A file
        that does not fit is only named, for the agent to read when it needs to.
        """
        instructions = _instructions_text(self._lacking_instructions(loaded), limit)
        skills = _skills_text(self._lacking_skills(loaded), limit)
        return well_formed(paragraphs(instructions, skills))

    def _lacking_instructions(self, loaded: Collection[str]) -> list[Instruction]:
        """Compares by content, since AGENTS.md is often a copy of CLAUDE.md or a link to it."""
        known = {_content(each) for each in self.instructions if _is_loaded(each, loaded)}
        lacking = []
        for instruction in self.instructions:
            if _content(instruction) not in known:
                known.add(_content(instruction))
                lacking.append(instruction)
        return lacking

    def _lacking_skills(self, loaded: Collection[str]) -> list[Skill]:
        return [skill for skill in self.skills if skill.for_agent and not _is_loaded(skill, loaded)]


async def read_setup(request: TurnRequest, config: BackendAdapterConfig) -> Setup:
    """Reads the set-up of the request's directory. An agent that may read no file gets none."""
    if not reads_files(request.access, config.allowed_tools):
        return Setup()
    return await asyncio.to_thread(_read_from_disk, request)


def _read_from_disk(request: TurnRequest) -> Setup:
    repository = Repository(request.directory, request.may_read)
    return Setup(
        instructions=tuple(read_instructions(repository)),
        skills=tuple(read_skills(repository)),
        subagents=tuple(read_subagents(repository)),
        denials=read_denials(request.directory, request.cloned_from),
    )


def _is_loaded(file: Instruction | Skill, loaded: Collection[str]) -> bool:
    return file.is_standard and file.source in loaded


def _content(instruction: Instruction) -> tuple[str, str]:
    return (instruction.applies_to, instruction.text)


def _instructions_text(instructions: Sequence[Instruction], limit: int) -> str:
    """A general instruction is cut to fit. A local one is included whole, or only named."""
    if not instructions:
        return ""
    general_room = limit * _GENERAL_PERCENT // 100
    local_room = limit * _LOCAL_PERCENT // 100
    sections: list[str] = []
    only_named: list[str] = []
    for instruction in instructions:
        title = _title(instruction)
        text = instruction.text
        is_local = bool(instruction.applies_to)
        if is_local and len(text) <= local_room:
            sections.append(f"## {title}\n\n{text}")
            local_room -= len(text)
        elif not is_local and general_room > 0:
            sections.append(f"## {title}\n\n{_cut_to(general_room, text)}")
            general_room -= len(text)
        else:
            only_named.append(f"- {title}")
    if only_named:
        sections.append("\n".join([_ONLY_NAMED_HEADING, *only_named[:_MAX_ONLY_NAMED]]))
    return paragraphs(_INSTRUCTIONS_HEADING, *sections)


def _title(instruction: Instruction) -> str:
    if instruction.applies_to:
        return f"{instruction.path} (applies to {instruction.applies_to})"
    return instruction.path


def _cut_to(room: int, text: str) -> str:
    if len(text) <= room:
        return text
    return f"{text[:room]}\n[Cut here: read the file for the rest.]"


def _skills_text(skills: Sequence[Skill], limit: int) -> str:
    if not skills:
        return ""
    room = limit * _SKILLS_PERCENT // 100
    room_each = room // len(skills)
    lines = [f"- {skill.name} ({skill.path}): {skill.description[:room_each]}" for skill in skills]
    return "\n".join([_SKILLS_HEADING, *lines])
