"""The one set of rules for every backend's tool calls: run it, refuse it, or ask a person."""

from __future__ import annotations

import copy
import glob
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from backends.types import Access, Decision, PermissionOption, Question, ToolKind, ToolState
from gateway.host.permissions import shell
from gateway.host.permissions.paths import stays_within
from gateway.host.permissions.read_only_commands import paths_read_by
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.host.permissions.rule import Rule, host_of

_MAX_MATCHES = 1000  # of one glob
_MAX_WILDCARDS = 3  # levels of one glob; more could walk the disk
_MAX_GLOB_DEPTH = 50  # Python recurses on each level
_MAX_DIRECTORIES = 8  # that the `cd`s of one line can lead to
_MAX_ARGUMENTS = 300  # looked up on disk to find a refusal, which blocks the event loop
_MAX_GRANT = 200  # characters of a command
# Whoever writes these decides what git or an agent runs later, without asking.
_CONFIGURATION = re.compile(
    r"(?:^|/)(?:\.git|\.githooks|\.husky|\.claude|\.claude\.json|\.codex|\.gemini|\.cursor|\.copilot"
    r"|\.agents|\.opencode|opencode\.jsonc?|\.mcp\.json|\.vscode|\.env|\.envrc"
    r"|\.github/(?:hooks|copilot|mcp\.json))(?:/|$)",
    re.IGNORECASE,
)
_LISTS_NAMES = re.compile(r"glob|list\w*|ls", re.IGNORECASE)


class Rules:
    def __init__(
        self,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        private: Iterable[Path] = (),
        allowed_tools: Iterable[str] | None = None,
    ) -> None:
        self._allow = [Rule.parse(text) for text in allow]
        self._deny = [Rule.parse(text) for text in deny]
        self._unreadable = [rule for rule in self._deny if rule.kind is ToolKind.READ]
        self._private = [_real(path) for path in private]
        self._tools = None if allowed_tools is None else [Rule.parse(t) for t in allowed_tools]
        self.repository = RepositoryRules()

    def narrowed(self, repository: RepositoryRules) -> Rules:
        rules = copy.copy(self)
        rules.repository = repository
        return rules

    def hides(self, path: Path, directory: Path) -> bool:
        """Whether the file is private, or a deny rule keeps it from being read."""
        paths = {Path(os.path.abspath(path)), _real(path)}
        return self._any_private(paths) or self._any_unreadable(paths, _real(directory))

    def judge(
        self,
        call: ToolState,
        directory: Path,
        access: Access,
        grants: Collection[str] = (),
        readable: Sequence[Path] = (),
        *,
        filters_searches: bool = False,
    ) -> Decision | None:
        """None means that a person must decide. See `Capabilities` for `filters_searches`."""
        if not _well_formed(call):
            return _deny("malformed call", "The call holds a character that no path can have.")
        root = _real(directory)
        if refusal := self._refusal(call, root, access):
            return refusal
        roots = [root, *map(_real, readable)]
        if call.kind is ToolKind.THINK:
            return _allow("no effect")
        if call.kind is ToolKind.READ:
            paths = [_real(path) for path in _paths(call, root)]
            lists = call.filtered or _LISTS_NAMES.fullmatch(call.name)
            if not lists and any(self._hides_below(path, root, filters_searches) for path in paths):
                if access is Access.ASK:
                    return None
                return _deny("private file", "A file there is off limits. Name a narrower path.")
            if paths and all(stays_within(path, roots) for path in _paths(call, root)):
                return _allow("read in the workspace")
        if access is Access.FULL:
            return _allow("full access")
        if call.kind is ToolKind.EXECUTE:
            if by := self._command_allowed_by(call, roots):
                return _allow(by)
        elif rule := self._allowing(call, root):
            return _allow(f"allow rule {rule.text}")
        if access is Access.READ_ONLY:
            if call.kind is ToolKind.READ:
                return _deny("read-only access", "Only the workspace may be read.")
            return _allow("ALLOWED_TOOLS")
        if grants and (grant := grant_for(call, directory)) and grant in grants:
            return _allow(f"conversation grant: {grant}")
        return None

    def _refusal(self, call: ToolState, root: Path, access: Access) -> Decision | None:
        if access is Access.NONE:
            return _deny("no access", "Tools are switched off here.")
        listed = any(rule.names(call) for rule in self._tools or ())
        if call.kind is not ToolKind.THINK:
            if self._tools is not None and not listed:
                return _deny("ALLOWED_TOOLS", f"{call.name} is not among the allowed tools.")
            web = listed and call.kind in (ToolKind.FETCH, ToolKind.SEARCH)
            if access is Access.READ_ONLY and not (web or call.kind is ToolKind.READ):
                return _deny("read-only access", "Access is read-only here.")

        commands = list(shell.possible_commands(call.command)) if call.command else []
        named = [*_paths(call, root), *_mentioned(call, commands, root)]
        paths = {form for path in named for form in (Path(os.path.abspath(path)), _real(path))}
        if self._any_private(paths):
            return _deny("private file", "The gateway's own settings and data are off limits.")
        written = paths if call.kind is ToolKind.EDIT else set()
        targets = {argv[-1] for argv in commands if argv[0] == ">"}
        written |= {_real(root / call.directory / target) for target in targets}
        for rule in (*self._deny, *self.repository.deny):
            if not rule.pattern:
                hit = rule.names(call)
            elif rule.kind is ToolKind.EXECUTE:
                hit = any(map(rule.is_in_command, commands))
            elif rule.kind in (ToolKind.READ, ToolKind.EDIT):
                touched = paths if rule.kind is ToolKind.READ else written
                hit = any(rule.is_path(path, root, any_case=True) for path in touched)
            else:
                hit = rule.names(call) and (not host_of(call.detail) or rule.is_url(call.detail))
            if hit and rule.from_repository:
                reason = f"The repository's settings forbid {rule.text}."
                return _deny(f"repository's deny rule {rule.text}", reason)
            if hit:
                return _deny(f"deny rule {rule.text}", f"The operator forbids {rule.text}.")
        return None

    def _allowing(self, call: ToolState, root: Path) -> Rule | None:
        rules = [rule for rule in self._allow if rule.names(call)]
        if call.kind not in (ToolKind.READ, ToolKind.EDIT):
            return next((r for r in rules if not r.pattern or r.is_url(call.detail)), None)
        found = None
        for path in _paths(call, root):
            found = next((rule for rule in rules if rule.is_path(_real(path), root)), None)
            if not found or (call.kind is ToolKind.EDIT and _is_configuration(path, root)):
                return None
        return found

    def _command_allowed_by(self, call: ToolState, roots: list[Path]) -> str:
        """Each command of a chain must pass by itself."""
        script = shell.parse(call.command)
        # A `cd` may fail or be skipped, so what follows must pass wherever it could run.
        places = {_real(roots[0] / call.directory)}
        if (
            not script
            or script.redirected
            or not stays_within(roots[0] / call.directory, roots[:1])
        ):
            return ""
        rules = [rule for rule in self._allow if rule.kind is ToolKind.EXECUTE]
        used = []
        for words in script.commands:
            argv = [word.text for word in words]
            if argv[0] == "cd":
                if len(argv) != 2 or words[1].pattern or re.search(r"^[-+]|\.\.", argv[1]):
                    return ""
                moves = [cwd / argv[1] for cwd in places]
                places.update(map(_real, moves))
                if len(places) > _MAX_DIRECTORIES or not all(
                    stays_within(p, roots[:1]) for p in moves
                ):
                    return ""
            elif not all(self._is_harmless(words, cwd, roots) for cwd in places):
                if not (rule := next((rule for rule in rules if rule.is_command(argv)), None)):
                    return ""
                used.append(rule.text)
        return f"allow rule {', '.join(dict.fromkeys(used))}" if used else "harmless command"

    def _is_harmless(self, words: Sequence[shell.Word], cwd: Path, roots: list[Path]) -> bool:
        groups = _expand(words, cwd, roots)
        looks = paths_read_by([word for group in groups for word in group], cwd) if groups else None
        if not groups or looks is None:
            return False
        root, named = roots[0], {*looks.paths, *looks.trees}
        # The locale orders a glob's matches, so none may be a pattern or an option's value.
        unordered = {cwd / name for group in groups if group[1:] for name in group}
        paths = set(map(_real, named))
        return (
            all(stays_within(path, roots) for path in named)
            and (not named or unordered <= named)
            and not self._any_private(paths)
            and not self._any_unreadable(paths, root)
            and not any(self._hides_below(_real(tree), root) for tree in looks.trees)
        )

    def _any_private(self, paths: Collection[Path]) -> bool:
        # By identity as well: hard links, and file systems that ignore letter case.
        identities = {_identity(path) for path in self._private} - {None}
        return any(
            _inside(path, self._private)
            or _identity(path) in identities
            or fnmatchcase(str(path), "/proc/*/environ")
            for path in paths
        )

    def _any_unreadable(self, paths: Collection[Path], root: Path) -> bool:
        rules = (*self._unreadable, *self.repository.unreadable)
        return any(rule.is_path(path, root, any_case=True) for rule in rules for path in paths)

    def _hides_below(self, tree: Path, root: Path, filters_searches: bool = False) -> bool:
        return os.path.isdir(tree) and (
            any(path.is_relative_to(tree) and os.path.exists(path) for path in self._private)
            or any(rule.may_match_below(tree, root) for rule in self._unreadable)
            or (not filters_searches and self.repository.hides_below(tree, root))
        )


def grant_for(call: ToolState, directory: Path) -> str:
    """What `Allow for this conversation` would cover. Calls with the same text share a grant."""
    if not _well_formed(call):
        return ""
    root = _real(directory)
    paths = _paths(call, root)
    ordinary = all(_is_ordinary(path, root) for path in paths)
    match call.kind:
        case ToolKind.EDIT if paths and ordinary:
            return "edit files in the workspace"
        case ToolKind.READ if len(paths) == 1:
            return f"read {_real(paths[0])}"
        case ToolKind.FETCH if host := host_of(call.detail):
            return f"fetch from {host}"
        case ToolKind.SEARCH:
            return "search the web"
        case ToolKind.OTHER if call.name.startswith("mcp__") and ordinary:
            return f"use {call.name}"
        case ToolKind.EXECUTE if len(call.command) <= _MAX_GRANT and ordinary:
            script = shell.parse(call.command)
            cwd = _real(root / call.directory)
            named = _mentioned(call, list(shell.possible_commands(call.command)), root)
            if script and all(_is_ordinary(path, root) for path in (cwd, *named)):
                where = "" if cwd == root else f"in {cwd.relative_to(root)}/, "
                return f"{where}run exactly: {call.command.strip()}"
    return ""


def fingerprint(subject: ToolState | Question, directory: Path) -> str:
    """Equal exactly when the same thing is asked, whatever id the agent gave the call."""
    root = _real(directory)
    parts: list[object]
    if isinstance(subject, Question):
        parts = [subject.text, subject.choices, subject.is_plan]
    elif subject.kind is ToolKind.EXECUTE and subject.command:
        parts = [subject.kind, subject.command, str(root / subject.directory)]
    else:
        paths = [str(root / path) for path in subject.paths]
        parts = [subject.kind, subject.name, subject.command, paths, subject.detail]
    return hashlib.sha256(json.dumps([str(root), *parts]).encode()).hexdigest()[:32]


def _expand(words: Sequence[shell.Word], cwd: Path, roots: list[Path]) -> list[list[str]] | None:
    """What the shell will make of each word, or None if a glob leads out or yields an option."""
    groups = []
    for word in words:
        matches = []
        if word.pattern:
            parts = word.pattern.split("/")
            if len(parts) > _MAX_GLOB_DEPTH or sum(map(glob.has_magic, parts)) > _MAX_WILDCARDS:
                return None
            # Unlike Python, older shells let `.*` match `..`, and `?` may stand for one byte.
            if any("?" in p or (p[:1] == "." and fnmatchcase("..", p)) for p in parts):
                return None
            if not stays_within(cwd / word.text, roots):
                return None
            matches = _matches(word.pattern, cwd)
            if len(matches) == _MAX_MATCHES or not all(
                name[0] != "-" and stays_within(cwd / name, roots) for name in matches
            ):
                return None
        groups.append(matches or [word.text])
    return groups


def _mentioned(call: ToolState, commands: list[list[str]], root: Path) -> Iterator[Path]:
    """Every path that a command's arguments could mean."""
    places = [root / call.directory]
    moves = [argv[1] for argv in commands if argv[0] == "cd" and argv[1:]]
    for move in islice(reversed(moves), _MAX_DIRECTORIES):
        places += dict.fromkeys([places[0] / _home(move), places[-1] / _home(move)])
    arguments = dict.fromkeys(word for argv in commands for word in argv[1:] if len(word) < 1024)
    words = set(islice(arguments, _MAX_ARGUMENTS))
    words |= {part for word in words for part in re.findall(r"(?<=[=:@'\"])[^=:@'\"\s]+", word)}
    words |= {word[2:] for word in words if re.match(r"-\w[./]", word)}
    for word in map(_home, words - {"/dev/null"}):
        for cwd in set(places):
            yield cwd / word
            if 0 < sum(map(glob.has_magic, word.split("/"))) <= 2:  # deeper could walk the disk
                yield from (cwd / name for name in _matches(word, cwd))


def _matches(pattern: str, cwd: Path) -> list[str]:
    return sorted(islice(glob.iglob(pattern, root_dir=cwd), _MAX_MATCHES))


def _well_formed(call: ToolState) -> bool:
    return not re.search(r"[\0\ud800-\udfff]", "".join((call.command, call.directory, *call.paths)))


def _paths(call: ToolState, root: Path) -> list[Path]:
    return [root / _home(path) for path in call.paths]


def _home(word: str) -> str:
    return os.path.expanduser(re.sub(r"^\$(?:HOME\b|\{HOME\})", "~", word))


def _is_ordinary(path: Path, root: Path) -> bool:
    return stays_within(path, [root]) and not _is_configuration(path, root)


def _is_configuration(path: Path, root: Path) -> bool:
    return any(_CONFIGURATION.search(os.path.relpath(form, root)) for form in (path, _real(path)))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _inside(path: Path, roots: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, roots))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _allow(by: str) -> Decision:
    return Decision(PermissionOption.ALLOW, by=by)


def _deny(by: str, reason: str) -> Decision:
    return Decision(PermissionOption.DENY, reason, by)
