"""The deny rules in a repository's Claude settings. A repository may narrow, and never widen."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from backends.repository.files import Repository

SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_RULE = re.compile(r"([\w*.-]+)(?:\(\s*([^\0]*?)\s*\))?")
_FILE_TOOLS = ("Read", "Glob", "Grep", "Edit", "Write")


@dataclass(frozen=True)
class Denials:
    rules: tuple[str, ...] = ()  # `Tool` or `Tool(pattern)`, as seen from the working directory
    unreadable: tuple[str, ...] = ()  # the settings files whose rules could not be read


def read_denials(directory: Path) -> Denials:
    repository = Repository(directory)
    rules: list[str] = []
    unreadable: list[str] = []
    for folder in repository.folders():
        for path in (folder / name for name in SETTINGS):
            if not path.is_file():
                continue
            try:
                rules += [_located(rule, folder, repository) for rule in _listed(repository, path)]
            except (ValueError, AttributeError, RecursionError):
                unreadable.append(repository.name(path))
    return Denials(tuple(dict.fromkeys(rules)), tuple(unreadable))


def _listed(repository: Repository, path: Path) -> list[re.Match[str]]:
    """As in Claude Code, an entry that is no rule is passed over, and the others hold."""
    text = repository.read(path)
    if text is None:
        raise ValueError("it is no text file of the repository")
    entries = json.loads(text.strip() or "{}").get("permissions", {}).get("deny", [])
    if not isinstance(entries, list):
        raise ValueError("`deny` is no list")
    matches = (_RULE.fullmatch(entry.strip()) for entry in entries if isinstance(entry, str))
    return [match for match in matches if match]


def _located(rule: re.Match[str], folder: Path, repository: Repository) -> str:
    """In these files `/src` starts from the project's folder, and `//src` from the root."""
    tool, pattern = rule.groups()
    if not pattern:
        return tool
    if tool in _FILE_TOOLS and "/" in pattern.rstrip("/") and not pattern.startswith(("//", "~")):
        start = "." if folder == repository.directory else f"/{folder}"
        pattern = f"{start}/{pattern.removeprefix('./').lstrip('/')}"
    return f"{tool}({pattern})"
