"""`!skills`, and a message that starts with `/NAME`.

The skill's text goes into the prompt, so it works on any agent and no CLI's own command is reached.
"""

from __future__ import annotations

import asyncio
import re

from backends.access import reads_files
from backends.repository.files import Repository
from backends.repository.skills import Skill, read_skills
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.model.runner import Outcome
from gateway.text import code, escaped, nearest

_LISTED_CHARS = 160  # of a description
_INVOCATION = re.compile(r"\s*/([^\s/]+?)[.,:]?(?:\s+(.*))?", re.DOTALL)
_NONE_HERE = (
    "This repository has no skills or commands. A skill is `.claude/skills/NAME/SKILL.md` or "
    "`.agents/skills/NAME/SKILL.md`, and a command is `.claude/commands/NAME.md`."
)


async def list_skills(run: JobContext) -> Outcome:
    skills = await _skills_for_people(run)
    if not skills:
        return Outcome(text=_NONE_HERE)
    lines = "\n".join(map(_listed, skills))
    return Outcome(text=f"{lines}\n\nRun one with `!skill NAME`, and any text after it.")


async def invoked_skill(run: JobContext) -> str:
    """The instructions of the skill that the message names. Empty for any other message."""
    spec = run.spec
    invocation = _INVOCATION.fullmatch(spec.text)
    if not spec.needs_skill and not (invocation and _may_read_skills(run)):
        return ""
    skills = {skill.name.lower(): skill for skill in await _skills_for_people(run)}
    name, arguments = invocation.groups("") if invocation else ("", "")
    if skill := skills.get(name.lower()):
        return _instructions(skill, arguments.strip())
    if not spec.needs_skill:
        return ""
    if not skills:
        raise HostError(_NONE_HERE)
    guess = nearest(name, skills)
    hint = f"Did you mean {code(guess)}?" if guess else "`!skills` lists them."
    raise HostError(f"There is no such skill. {hint} Nothing was sent to the agent.")


def _may_read_skills(run: JobContext) -> bool:
    return reads_files(run.spec.access, run.settings.allowed_tools)


async def _skills_for_people(run: JobContext) -> list[Skill]:
    if not _may_read_skills(run):
        raise HostError(
            "Skills are files of the repository, and this conversation's access reads none. "
            "See `!access`, and the operator's `ALLOWED_TOOLS`."
        )
    skills = await asyncio.to_thread(read_skills, Repository(run.directory, run.may_read))
    return [skill for skill in skills if skill.for_people]


def _listed(skill: Skill) -> str:
    usage = f"{skill.name} {skill.argument_hint}".strip()
    description = skill.description
    if len(description) > _LISTED_CHARS:
        description = description[:_LISTED_CHARS].rstrip() + "…"
    return f"- {code(usage)}: {escaped(description)}"


def _instructions(skill: Skill, arguments: str) -> str:
    return (
        f"The request below runs the repository's skill {skill.name}, from {skill.path}. "
        "Follow it. Paths in it start from its folder. Where it has !`command`, run that command "
        f"and use the output.\n\n<skill>\n{skill.instructions(arguments)}\n</skill>"
    )
