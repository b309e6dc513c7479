"""The deny rules in a repository's Claude settings.

Its allow rules are never read: a repository may narrow what an agent can do, but not widen it.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from backends.repository.files import Repository

SHARED_SETTINGS = ".claude/settings.json"
LOCAL_SETTINGS = ".claude/settings.local.json"  # git ignores it, so a worktree has no copy
_RULE = re.compile(r"(?P<tool>[\w*.-]+)(?:\(\s*(?P<pattern>[^\0]*?)\s*\))?")
_FILE_TOOLS = ("Read", "Glob", "Grep", "Edit", "Write")
_MAX_PROBLEMS = 5
_MAX_QUOTED_CHARS = 200


@dataclass(frozen=True)
class Denials:
    rules: tuple[str, ...] = ()  # `Tool` or `Tool(pattern)`, as seen from the working directory
    problems: tuple[str, ...] = ()  # for people: which rules do not count, and why


@dataclass(frozen=True)
class _SettingsFile:
    path: Path
    checkout: Repository  # the one that holds the file
    project_folder: Path  # the folder that the paths in its rules start from

    @property
    def name(self) -> str:
        return self.checkout.name(self.path)

    def deny_entries(self) -> list[object] | None:
        """Returns the list under `permissions.deny`, or None if the file is not as it should be."""
        try:
            text = self.checkout.read(self.path)
            if text is None:
                return None
            settings = json.loads(text.strip() or "{}")
            entries = settings.get("permissions", {}).get("deny", [])
        except (ValueError, AttributeError, RecursionError):
            return None
        return entries if isinstance(entries, list) else None


def read_denials(directory: Path, cloned_from: Path | None = None) -> Denials:
    """The deny rules that hold in the directory. `cloned_from` is as in `TurnRequest`."""
    repository = Repository(directory)  # without `may_read`, which must not hide a deny rule
    rules: list[str] = []
    problems: list[str] = []
    for file in _settings_files(repository, cloned_from):
        entries = file.deny_entries()
        if entries is None:
            problems.append(_unreadable_file(file))
            continue
        for entry in entries:
            rule = _RULE.fullmatch(entry.strip()) if isinstance(entry, str) else None
            if rule:
                rules.append(_as_seen_from(repository.directory, rule, file.project_folder))
            else:
                problems.append(_unreadable_rule(file, entry))
    unique_rules = tuple(dict.fromkeys(rules))
    return Denials(unique_rules, tuple(dict.fromkeys(problems))[:_MAX_PROBLEMS])


def _settings_files(repository: Repository, cloned_from: Path | None) -> list[_SettingsFile]:
    """The settings files that apply, from the top of the repository down.

    A worktree also gets its main checkout's local settings. A clone gets the main checkout's shared
    settings as well, since an agent can change the clone's own copy without asking.
    """
    main_top = cloned_from or repository.main_checkout()
    from_main = [SHARED_SETTINGS, LOCAL_SETTINGS] if cloned_from else [LOCAL_SETTINGS]
    files = []
    for folder in repository.folders:
        for name in folder.may_have([SHARED_SETTINGS, LOCAL_SETTINGS]):
            files.append(_SettingsFile(folder.path / name, repository, folder.path))
        if main_top:
            twin = main_top / folder.path.relative_to(repository.top)
            for name in from_main:
                files.append(_SettingsFile(twin / name, Repository(main_top), folder.path))
    return [file for file in files if file.path.is_file()]


def _as_seen_from(directory: Path, rule: re.Match[str], project_folder: Path) -> str:
    """Rewrites a rule of `project_folder` so that it means the same in the working directory."""
    tool = rule["tool"]
    if not rule["pattern"]:
        return tool
    pattern = rule["pattern"].replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    if tool in _FILE_TOOLS:
        pattern = pattern.replace("\\", "/")
        if _starts_from_the_project(pattern):
            # In a rule, an absolute path begins with two slashes.
            start = "." if project_folder == directory else f"/{project_folder}"
            relative_pattern = pattern.removeprefix("./").lstrip("/")
            pattern = f"{start}/{relative_pattern}"
    return f"{tool}({pattern})"


def _starts_from_the_project(pattern: str) -> bool:
    """Whether a pattern is relative to the project's folder, as `/src` and `src/a` are.

    `//src` is absolute, and a bare name matches in any folder.
    """
    is_bare_name = "/" not in pattern.rstrip("/")
    return not is_bare_name and not pattern.startswith(("//", "~"))


def _unreadable_file(file: _SettingsFile) -> str:
    return (
        f"The deny rules in `{file.name}` do not count: it is not valid JSON with "
        "a list under `permissions.deny`. Correct that file."
    )


def _unreadable_rule(file: _SettingsFile, entry: object) -> str:
    quoted = json.dumps(entry, ensure_ascii=False)[:_MAX_QUOTED_CHARS]
    return (
        f"A deny rule in `{file.name}` does not count. Write it as `Tool` or "
        f"`Tool(pattern)`:\n\n    {quoted}"
    )
