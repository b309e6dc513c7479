"""Keeps `$name` in a message from invoking the skill of that name, which no setting can do."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from backends.agents.codex.instructions import SKILL_FOLDERS
from backends.agents.codex.user_settings import codex_home
from backends.cli.spec import LaunchContext
from backends.user_folders import home

_WORD_JOINER = "\u2060"  # invisible, and no part of a name to Codex
_MENTION = re.compile(r"\$([\w:-]+)", re.ASCII)
# `[$any](target)` invokes the skill, app or plug-in that its target names.
_LINKED_MENTION = re.compile(r"(\[[$@])(?=[\w:-]+\]\s*\()", re.ASCII)
_NAME_FIELD = re.compile(r"""^name:\s*["']?([\w:-]+)""", re.MULTILINE)
# Codex unpacks these as it first starts, which in one-shot mode is after we have looked.
_BUNDLED_SKILLS = (
    "create-statusline",
    "imagegen",
    "match-settings-to-the-task",
    "openai-docs",
    "review-agent",
    "skill-creator",
    "skill-installer",
)
_FRONT_MATTER_CHARS = 4_000


def without_mentions(text: str, context: LaunchContext) -> str:
    """Breaks each mention of a skill with an invisible character.

    Only the names of skills are touched, so `$HOME` and `$1` stay as they are. Blocks, since
    it searches the folders that hold skills.
    """
    text = _LINKED_MENTION.sub(rf"\1{_WORD_JOINER}", text)
    if not _MENTION.search(text):
        return text
    names = _skill_names(context)

    def defuse(mention: re.Match[str]) -> str:
        word = mention[1]
        _, _, name_in_plugin = word.partition(":")  # as in `$plugin:skill`
        if word in names or name_in_plugin in names:
            return f"${_WORD_JOINER}{word}"
        return mention[0]

    return _MENTION.sub(defuse, text)


def _skill_names(context: LaunchContext) -> set[str]:
    names: set[str] = set(_BUNDLED_SKILLS)
    for root in _skill_roots(context):
        # `**` does not follow links, and a skill's folder is often one.
        for path in {*root.glob("*/SKILL.md"), *root.glob("**/SKILL.md")}:
            with suppress(OSError):
                names.add(_skill_name(path))
    return names


def _skill_roots(context: LaunchContext) -> list[Path]:
    """Every folder in which Codex may find skills."""
    roots = [
        codex_home(context.env) / "skills",
        codex_home(context.env) / "plugins/cache",
        Path("/etc/codex/skills"),
    ]
    directory = context.request.directory.resolve()
    for folder in (directory, *directory.parents, home(context.env)):
        roots += [folder / name for name in SKILL_FOLDERS]
    return roots


def _skill_name(path: Path) -> str:
    """The name in the front matter of a SKILL.md, or else that of its folder."""
    if path.is_file():  # a pipe would block
        with path.open(errors="replace") as file:
            if field := _NAME_FIELD.search(file.read(_FRONT_MATTER_CHARS)):
                return field[1]
    return path.parent.name
