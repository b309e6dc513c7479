"""An edit's diff with short names in its headers. The lines of the files stay as they are."""

from __future__ import annotations

import re

from backends.types import ToolState
from gateway.tool_text.paths import short_path
from gateway.tool_text.steps import arguments_of

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NAMES_A_FILE = re.compile(
    r"(--- |\+\+\+ |\*\*\* (?:\w+ File|Move to): |Moved to: |# (?=.* exists, ))(.*)"
)
_SAYS_NOTHING = re.compile(
    r"Index: .*|={20,}|diff --git .*|index 0+\.\.0+(?: 100644)?|create file mode 100644"
)
_LINE_OF_A_DIFF = re.compile(r"^(?:\+|--- |\*\*\* |@@)", re.MULTILINE)


def short_diff(edit: ToolState) -> str:
    """An edit that its agent does not describe as a diff gives its arguments."""
    if edit.detail.startswith("{") or not _LINE_OF_A_DIFF.search(edit.detail):
        return arguments_of(edit)
    names = _short_names(edit)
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
            line = header[1] + _with_short_name(header[2], names)
        lines.append(line)
    return "\n".join(lines)


def _short_names(edit: ToolState) -> dict[str, str]:
    """By each way in which a header may spell one of the edit's paths."""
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
