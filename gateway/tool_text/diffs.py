"""An edit's diff with short names in its headers. The lines that change stay as they are."""

from __future__ import annotations

import re

from backends.types import ToolState
from gateway.tool_text.paths import short_path

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NAMES_A_FILE = re.compile(
    r"(--- |\+\+\+ |\*\*\* (?:\w+ File|Move to): |Moved to: |# (?=.* exists, ))(.*)"
)
_STARTS_OF_A_FILE = ("--- ", "*** Update File: ")
_SAYS_NOTHING = re.compile(
    r"Index: .*|={20,}|diff --git .*|index 0+\.\.0+(?: 100644)?|create file mode 100644"
)
_LINE_OF_A_DIFF = re.compile(r"^(?:\+|--- |\*\*\* |@@)", re.MULTILINE)
_FILE_OF_SECRETS = re.compile(
    r"(?:^|/)(?:[^/]*\.env|\.env\.(?!example$|sample$|template$)[^/]*|[^/]*\.tfvars|\.dev\.vars"
    r"|\.envrc|\.netrc|\.npmrc|\.pgpass|\.pypirc|\.git-credentials"
    r"|(?:credentials|secrets?)(?:\.(?:ini|json|toml|ya?ml))?)$",
    re.IGNORECASE,
)
_LINE_NOT_SHOWN = " (unchanged, and not shown: it may hold a secret)"


def is_diff(edit: ToolState) -> bool:
    """Whether the edit's detail is a diff. Some agents give only the tool's arguments."""
    return not edit.detail.startswith("{") and bool(_LINE_OF_A_DIFF.search(edit.detail))


def short_diff(edit: ToolState) -> str:
    names = _short_names(edit)
    holds_secrets = any(map(_FILE_OF_SECRETS.search, edit.paths))  # until a header names the file
    lines = []
    old_left = new_left = 0  # lines of the hunk that we are in
    for line in edit.detail.split("\n"):
        if old_left > 0 or new_left > 0:
            old_left -= not line.startswith(("+", "\\"))
            new_left -= not line.startswith(("-", "\\"))
        elif hunk := _HUNK.match(line):
            old_left, new_left = int(hunk[1] or 1), int(hunk[2] or 1)
        elif _SAYS_NOTHING.fullmatch(line):
            continue
        elif header := _NAMES_A_FILE.fullmatch(line):
            name = _with_short_name(header[2], names)
            line = header[1] + name
            if header[1] in _STARTS_OF_A_FILE:
                holds_secrets = bool(_FILE_OF_SECRETS.search(name.partition("\t")[0]))
        lines.append(_LINE_NOT_SHOWN if holds_secrets and line.startswith(" ") else line)
    return "\n".join(lines)


def _short_names(edit: ToolState) -> dict[str, str]:
    """Maps each way in which a header may spell one of the edit's paths to the short path."""
    spelled = {"a/dev/null": "/dev/null"}
    for path in edit.paths:
        for side in ("a/", "b/"):
            spelled[side + path] = spelled[side + path.lstrip("/")] = path
    spelled |= {path: path for path in edit.paths}
    return {name: short_path(path, edit.folders) for name, path in spelled.items()}


def _with_short_name(text: str, names: dict[str, str]) -> str:
    if text in names:
        return names[text]
    for separator in ("\t", " exists, "):
        name, found, rest = text.partition(separator)
        if found and name in names:
            return names[name] + found + rest
    return text
