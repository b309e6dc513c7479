"""Shows an edit with the lines around it, for an agent that describes only the changed text."""

from __future__ import annotations

from backends.cli.acp.tool_calls import replaced_passage
from backends.cli.records import Json
from backends.diff import unified_diff
from backends.edited_files import NotCompared, present_content
from backends.types import TurnRequest


def diff_in_place(request: TurnRequest, path: str, tool_call: Json) -> str:
    """A diff of the whole file. Empty if it is unsure where the edit would be made. Blocks."""
    old, new = replaced_passage(tool_call)
    if not old:
        return ""
    try:
        before = present_content(request, path)
    except NotCompared:
        return ""
    match tool_call.get("rawInput"):
        case {"replace_all": True} | {"replaceAll": True}:
            everywhere = True
        case _:
            everywhere = False
    if old not in before or (before.count(old) > 1 and not everywhere):
        return ""
    after = before.replace(old, new)
    return unified_diff(path.lstrip("/"), before.encode(), after.encode(errors="replace"))
