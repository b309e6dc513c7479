"""The deny rules in a repository's Claude settings. A repository may narrow, and never widen."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from backends.repository.files import Repository

SHARED_SETTINGS = ".claude/settings.json"
LOCAL_SETTINGS = ".claude/settings.local.json"  # git ignores it, so a worktree has no copy
_RULE = re.compile(r"([\w*.-]+)(?:\(\s*([^\0]*?)\s*\))?")
_FILE_TOOLS = ("Read", "Glob", "Grep", "Edit", "Write")
_MAX_PROBLEMS = 5


@dataclass(frozen=True)
class Denials:
    rules: tuple[str, ...] = ()  # `Tool` or `Tool(pattern)`, as seen from the working directory
    problems: tuple[str, ...] = ()  # for people: which rules do not count, and why


def read_denials(directory: Path) -> Denials:
    repository = Repository(directory)  # with no `may_read`, which must not hide a denial
    rules: list[str] = []
    problems: list[str] = []
    for folder, reader, path in _settings_files(repository):
        try:
            entries = _entries(reader, path)
        except (ValueError, AttributeError, RecursionError):
            problems.append(
                f"The deny rules in `{reader.name(path)}` do not count: it is not valid JSON with "
                "a list under `permissions.deny`. Correct that file."
            )
            continue
        for entry in entries:
            if isinstance(entry, str) and (rule := _RULE.fullmatch(entry.strip())):
                rules.append(_located(rule, folder, repository))
            else:
                problems.append(
                    f"A deny rule in `{reader.name(path)}` does not count. Write it as `Tool` or "
                    f"`Tool(pattern)`:\n\n    {json.dumps(entry, ensure_ascii=False)[:200]}"
                )
    return Denials(tuple(dict.fromkeys(rules)), tuple(problems[:_MAX_PROBLEMS]))


def _settings_files(repository: Repository) -> list[tuple[Path, Repository, Path]]:
    """For each file: the folder that it speaks of, the checkout that holds it, and its path."""
    main = repository.main_checkout()
    files = []
    for folder in repository.folders:
        for name in folder.may_have([SHARED_SETTINGS, LOCAL_SETTINGS]):
            files.append((folder.path, repository, folder.path / name))
        if main:
            original = main / folder.path.relative_to(repository.top)
            files.append((folder.path, Repository(main), original / LOCAL_SETTINGS))
    return [(folder, reader, path) for folder, reader, path in files if path.is_file()]


def _entries(repository: Repository, path: Path) -> list[object]:
    text = repository.read(path)
    if text is None:
        raise ValueError("it is no text file of the repository")
    entries = json.loads(text.strip() or "{}").get("permissions", {}).get("deny", [])
    if not isinstance(entries, list):
        raise ValueError("`deny` is no list")
    return entries


def _located(rule: re.Match[str], folder: Path, repository: Repository) -> str:
    """In these files `/src` starts from the project's folder, and `//src` from the root."""
    tool, pattern = rule.groups()
    if not pattern:
        return tool
    pattern = pattern.replace("\xa0", " ")  # as pasted from a web page
    if tool in _FILE_TOOLS:
        pattern = pattern.replace("\\", "/")
    if tool in _FILE_TOOLS and "/" in pattern.rstrip("/") and not pattern.startswith(("//", "~")):
        start = "." if folder == repository.directory else f"/{folder}"
        pattern = f"{start}/{pattern.removeprefix('./').lstrip('/')}"
    return f"{tool}({pattern})"
