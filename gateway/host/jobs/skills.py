"""`!skills`, and a message that starts with `/NAME`.

The skill's text goes into the prompt, so it works on any agent and no CLI's own command is reached.
"""

from __future__ import annotations

import asyncio
import re

from backends.access import reads_files
from backends.repository.files import Repository
from backends.repository.skills import Skill, read_skills
from backends.text import paragraphs
from gateway.host.agent.assignment import InvokedSkill
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.model.runner import Outcome
from gateway.text import code, escaped, nearest

_MAX_DESCRIPTION_CHARS = 160
_INVOCATION = re.compile(r"\s*/(?P<name>[^\s/]+?)[.,:]?(?:\s+(?P<arguments>.*))?", re.DOTALL)
_NONE_HERE = (
    "This repository has no skills or commands. A skill is `.claude/skills/NAME/SKILL.md` or "
    "`.agents/skills/NAME/SKILL.md`, and a command is `.claude/commands/NAME.md`."
)
_HOW_TO_RUN = "Run one with `!skill NAME`, and any text after it."
_FROM_MAIN_CHECKOUT = (
    "This goes by the main checkout, since this conversation's worktree is not set up yet."
)


async def list_skills(context: JobContext) -> Outcome:
    skills = await _skills_for_people(context)
    source = _FROM_MAIN_CHECKOUT if context.workspace.awaits_worktree else ""
    if not skills:
        return Outcome(text=paragraphs(_NONE_HERE, source))
    lines = "\n".join(map(_list_item, skills))
    return Outcome(text=paragraphs(lines, _HOW_TO_RUN, source))


async def invoked_skill(context: JobContext) -> InvokedSkill | None:
    """The skill that the message names.

    A message may start with a slash for other reasons, so an unknown name is an error only if
    the person asked for a skill by `!skill`.
    """
    is_required = context.spec.needs_skill
    invocation = _INVOCATION.fullmatch(context.spec.text)
    may_be_a_skill = invocation is not None and _may_read_skills(context)
    if not is_required and not may_be_a_skill:
        return None

    skills = {skill.name.lower(): skill for skill in await _skills_for_people(context)}
    name = invocation["name"] if invocation else ""
    arguments = invocation["arguments"] if invocation else None
    if skill := skills.get(name.lower()):
        return InvokedSkill(skill, (arguments or "").strip())
    if not is_required:
        return None

    if not skills:
        raise HostError(_NONE_HERE)
    guess = nearest(name, skills)
    hint = f"Did you mean {code(guess)}?" if guess else "`!skills` lists them."
    raise HostError(f"There is no such skill. {hint} Nothing was sent to the agent.")


def _may_read_skills(context: JobContext) -> bool:
    return reads_files(context.spec.access, context.settings.allowed_tools)


async def _skills_for_people(context: JobContext) -> list[Skill]:
    if not _may_read_skills(context):
        raise HostError(
            "Skills are files of the repository, and this conversation's access reads none. "
            "See `!access`, and the operator's `ALLOWED_TOOLS`."
        )
    repository = Repository(context.workspace.directory, context.may_read)
    skills = await asyncio.to_thread(read_skills, repository)
    return [skill for skill in skills if skill.for_people]


def _list_item(skill: Skill) -> str:
    usage = f"{skill.name} {skill.argument_hint}".strip()
    description = skill.description
    if len(description) > _MAX_DESCRIPTION_CHARS:
        description = description[:_MAX_DESCRIPTION_CHARS].rstrip() + "…"
    return f"- {code(usage)}: {escaped(description)}"
