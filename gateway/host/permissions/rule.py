"""One allow or deny rule, `Tool` or `Tool(pattern)`, and what it matches."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from backends.types import ToolKind, ToolState
from gateway.host.permissions.subcommands import is_another_subcommand

_KINDS = {
    "Read": ToolKind.READ,
    "Glob": ToolKind.READ,
    "Grep": ToolKind.READ,
    "Edit": ToolKind.EDIT,
    "Write": ToolKind.EDIT,
    "Bash": ToolKind.EXECUTE,
    "WebFetch": ToolKind.FETCH,
    "WebSearch": ToolKind.SEARCH,
}
_WILDCARD = re.compile(r"[*?\[]")
_SHORT_OPTIONS = re.compile(r"-[A-Za-z]+")
_FROM_FIRST_WILDCARD_PART = re.compile(r"[^/]*[*?\[{].*")
_ALL_THAT_IS_IN_IT = re.compile(r"(?<=[^*])(?:/\*\*?)+$")
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(?:[/?#]\S*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    text: str
    tool: str
    kind: ToolKind | None  # None: it names one tool of an MCP server, or all of them
    pattern: str
    from_repository: bool = False  # and not from the operator

    @classmethod
    def parse(cls, text: str) -> Rule:
        tool, _, rest = text.partition("(")
        return cls(text, tool, _KINDS.get(tool), rest.removesuffix(")"))

    @property
    def glob(self) -> str:
        """The pattern as a path: absolute, or from the workspace."""
        pattern = os.path.expanduser(self.pattern)
        if pattern.startswith("//"):  # Claude Code's way to write an absolute path
            pattern = pattern[1:]
        pattern = pattern.rstrip("/")
        if pattern in ("", "."):
            return "**"
        if "/" not in pattern:
            return f"**/{pattern}"
        return os.path.normpath(pattern)

    def names(self, tool_call: ToolState, *, any_case: bool = False) -> bool:
        """Whether the rule is about this tool, whatever its pattern says."""
        if self.kind:
            return self.kind is tool_call.kind
        called, named = tool_call.name, self.tool
        if any_case:
            called, named = called.lower(), named.lower()
        return fnmatchcase(called, named) or called.startswith(f"{named}__")

    def may_name_a_tool_of(self, server: str) -> bool:
        """Whether the rule could be about one of the server's tools, which are not known yet.

        Only the part of the rule before its first wildcard is compared.
        """
        fixed, *rest = _WILDCARD.split(self.tool)
        start = fixed if rest else f"{fixed}__"
        of_server = f"mcp__{server}__"
        return start.startswith(of_server) or of_server.startswith(start)

    def matches_command(self, argv: Sequence[str]) -> bool:
        """Compares word for word. A last `*` stands for any further arguments."""
        wanted = self._words()
        if wanted[-1] == "*":
            wanted.pop()
            argv = argv[: len(wanted)]
        return len(argv) == len(wanted) and all(map(fnmatchcase, argv, wanted))

    def forbids_command(self, argv: Sequence[str]) -> bool:
        """Whether it is the rule's program, with the rule's words anywhere among its arguments."""
        if self.from_repository and "*" not in self.pattern:  # Claude Code takes these literally
            return self.matches_command(argv)
        program, *wanted = self._words()
        called = os.path.basename(argv[0]).lower()
        if not fnmatchcase(called, os.path.basename(program).lower()):
            return False
        if wanted and is_another_subcommand(called, wanted[0].lower(), argv[1:]):
            return False
        return all(_is_among(word, argv[1:]) for word in wanted)

    def matches_path(self, path: Path, root: Path) -> bool:
        """A folder stands for all that is in it, and a bare name for that name at any depth."""
        return self._path_test(self.glob, root, any_case=False)(str(path))

    def forbids_any(self, paths: Iterable[Path], root: Path) -> bool:
        return any(map(self.forbidden_path_test(root), map(str, paths)))

    def forbids_any_folder(self, paths: Iterable[Path], root: Path) -> bool:
        """Whether one is a folder of which all is forbidden, as `secrets` is by `secrets/**`."""
        folder = _ALL_THAT_IS_IN_IT.sub("", self.glob)
        is_forbidden = self._path_test(folder, root, any_case=True)
        return any(is_forbidden(str(path)) and os.path.isdir(path) for path in paths)

    def forbidden_path_test(self, root: Path) -> Callable[[str], bool]:
        """A test for absolute paths. It ignores letter case, since the file system may."""
        return self._path_test(self.glob, root, any_case=True)

    def may_match_below(self, tree: Path, root: Path) -> bool:
        """Whether something in the folder could match, going by the glob up to its wildcards."""
        fixed = root / _FROM_FIRST_WILDCARD_PART.sub("", self.glob)
        return os.path.exists(fixed) and (fixed.is_relative_to(tree) or tree.is_relative_to(fixed))

    def matches_url(self, url: str) -> bool:
        """The pattern is a domain, perhaps with wildcards, or a URL of which the host counts."""
        domain = self.pattern.removeprefix("domain:").lower()
        return fnmatchcase(host_of(url), host_of(domain) or domain)

    def _path_test(self, pattern: str, root: Path, *, any_case: bool) -> Callable[[str], bool]:
        from wcmatch import glob  # slow to import, and most rules do without

        flags = glob.GLOBSTAR | glob.DOTGLOB
        if any_case:
            flags |= glob.IGNORECASE
        if not self.from_repository:  # its rules are written for Claude Code, which has no braces
            flags |= glob.BRACE
        matcher = glob.compile([pattern, f"{pattern}/**"], flags=flags)
        if pattern.startswith("/"):
            return matcher.match
        prefix = os.path.join(root, "")

        def matches_from_root(path: str) -> bool:
            if path == str(root):
                return matcher.match(".")
            return path.startswith(prefix) and matcher.match(path.removeprefix(prefix))

        return matches_from_root

    def _words(self) -> list[str]:
        """The pattern as a command. `git push:*` is another way to write `git push *`."""
        pattern = re.sub(r":\*$", " *", self.pattern) or "*"
        try:
            return shlex.split(pattern)
        except ValueError:
            return pattern.split()


def _is_among(word: str, arguments: Sequence[str]) -> bool:
    """Whether a rule's word is given: as it is, with `=value`, or as `-rf` is in `-f -r`."""
    if word == "*":
        return True
    if any(fnmatchcase(given, word) or given.startswith(f"{word}=") for given in arguments):
        return True
    if word.isalpha():  # `Git Push` means `git push`, but -D and *DELETE* mean their capitals
        return word.lower() in arguments
    if not word.startswith("-") or word.startswith("--"):
        return False
    short_options = "".join(given for given in arguments if _SHORT_OPTIONS.fullmatch(given))
    return set(word) <= set(short_options)


def host_of(url: str) -> str:
    """The URL's host. Empty unless every client would agree on it."""
    if not _PLAIN_URL.fullmatch(url):
        return ""
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""
