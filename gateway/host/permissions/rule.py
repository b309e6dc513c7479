"""One allow or deny rule, `Tool` or `Tool(pattern)`, and what it matches."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from backends.types import ToolKind, ToolState

_KINDS = {
    **dict.fromkeys(("Read", "Glob", "Grep"), ToolKind.READ),
    **dict.fromkeys(("Edit", "Write"), ToolKind.EDIT),
    "Bash": ToolKind.EXECUTE,
    "WebFetch": ToolKind.FETCH,
    "WebSearch": ToolKind.SEARCH,
}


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
        pattern = re.sub(r"^//", "/", os.path.expanduser(self.pattern)).rstrip("/") or "**"
        return pattern.removeprefix("./") if "/" in pattern else f"**/{pattern}"

    def names(self, call: ToolState) -> bool:
        if self.kind:
            return self.kind is call.kind
        return fnmatchcase(call.name, self.tool) or call.name.startswith(f"{self.tool}__")

    def is_command(self, argv: Sequence[str]) -> bool:
        """Word for word; a last `*` stands for any further arguments."""
        wanted = self._words()
        if wanted[-1] == "*":
            wanted.pop()
            argv = argv[: len(wanted)]
        return len(argv) == len(wanted) and all(map(fnmatchcase, argv, wanted))

    def is_in_command(self, argv: Sequence[str]) -> bool:
        """The same program, with the rule's words anywhere among its arguments."""
        if self.from_repository and "*" not in self.pattern:  # as in Claude Code
            return self.is_command(argv)
        program, *wanted = self._words()
        if not fnmatchcase(os.path.basename(argv[0]), os.path.basename(program)):
            return False
        letters = {c for word in argv[1:] if re.fullmatch(r"-[A-Za-z]+", word) for c in word}
        return all(
            word == "*"
            or any(fnmatchcase(given, word) or given.startswith(f"{word}=") for given in argv[1:])
            or (word.startswith("-") and not word.startswith("--") and set(word) <= letters)
            for word in wanted
        )

    def is_path(self, path: Path, root: Path, *, any_case: bool = False) -> bool:
        """A folder stands for all that is in it, and a bare name for that name at any depth."""
        from wcmatch import glob

        pattern = self.glob
        if not pattern.startswith("/"):
            if not path.is_relative_to(root):
                return False
            path = path.relative_to(root)
        flags = glob.GLOBSTAR | glob.DOTGLOB | (glob.IGNORECASE if any_case else 0)
        if not self.from_repository:  # its rules are written for Claude Code, which has no braces
            flags |= glob.BRACE
        return glob.globmatch(str(path), [pattern, f"{pattern}/**"], flags=flags)

    def may_match_below(self, tree: Path, root: Path) -> bool:
        fixed = root / re.sub(r"[^/]*[*?\[{].*", "", self.glob)
        return os.path.exists(fixed) and (fixed.is_relative_to(tree) or tree.is_relative_to(fixed))

    def is_url(self, url: str) -> bool:
        domain = self.pattern.removeprefix("domain:").lower()
        return fnmatchcase(host_of(url), host_of(domain) or domain)

    def _words(self) -> list[str]:
        pattern = re.sub(r":\*$", " *", self.pattern) or "*"
        try:
            return shlex.split(pattern)
        except ValueError:
            return pattern.split()


def host_of(url: str) -> str:
    """Empty unless every client would agree on it."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(?:[/?#]\S*)?", url, re.IGNORECASE):
        return ""
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""
