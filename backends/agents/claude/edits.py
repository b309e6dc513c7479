"""What Claude Code's editing tools would change, as a diff for the card."""

from __future__ import annotations

from backends.cli.records import Json
from backends.diff import hunks, remark, split_lines
from backends.edited_files import NotCompared, present_content
from backends.types import TurnRequest


def diff_of_arguments(path: str, arguments: Json) -> str:
    """A diff of the passages that the tool call names. It knows nothing of the file."""
    parts = [_header(path)]
    for edit in _edits(arguments):
        part = hunks(split_lines(str(edit.get("old_string", ""))), split_lines(_new_text(edit)))
        if edit.get("replace_all"):
            part = part.replace("\n", " at every occurrence\n", 1)
        parts.append(part)
    return "".join(parts)


def diff_of_file(request: TurnRequest, path: str, arguments: Json) -> str:
    """A diff of the whole file, before and after. Blocks.

    If the file cannot be compared, it is a diff of the arguments, with a remark that says why.
    """
    if "notebook_path" in arguments:
        action = f"{arguments.get('edit_mode', 'replace')}, at cell {arguments.get('cell_id', 0)}"
        note = f"In the notebook: {action}. What that cell holds now is not shown."
        return remark(note) + diff_of_arguments(path, arguments)
    try:
        before = present_content(request, path)
        after = _changed_content(before, arguments)
    except NotCompared as reason:
        if "content" in arguments:
            note = f"This replaces all that the file may hold now, which is not shown: {reason}."
        else:
            note = f"Only the passages are shown, without their place in the file: {reason}."
        return remark(note) + diff_of_arguments(path, arguments)
    diff = _header(path) + hunks(split_lines(before), split_lines(after))
    if before and after and before.endswith("\n") != after.endswith("\n"):
        change = "loses" if before.endswith("\n") else "gains"
        return remark(f"The file {change} the line break at its end.") + diff
    return diff


def _header(path: str) -> str:
    return f"--- {path}\n+++ {path}\n"


def _changed_content(content: str, arguments: Json) -> str:
    if "content" in arguments:
        return _new_text(arguments)
    if "\r\n" in content:
        return _changed_with_crlf(content, arguments)
    for edit in _edits(arguments):
        old = str(edit.get("old_string", ""))
        new = _new_text(edit)
        if old not in content or (content and not old):
            raise NotCompared("the old text is not there letter for letter")
        if not new and not old.endswith("\n") and old + "\n" in content:
            old += "\n"  # Claude Code deletes the line break after a passage that it deletes
        content = content.replace(old, new, -1 if edit.get("replace_all") else 1)
    return content


def _changed_with_crlf(content: str, arguments: Json) -> str:
    """Edits a CRLF file as Claude Code does: with plain line breaks, which it converts back."""
    is_uniform = content.count("\r\n") == content.count("\n") == content.count("\r")
    if not is_uniform or any("\r" in _new_text(edit) for edit in _edits(arguments)):
        raise NotCompared("Claude Code adjusts them to the file's line endings")
    return _changed_content(content.replace("\r\n", "\n"), arguments).replace("\n", "\r\n")


def _edits(arguments: Json) -> list[Json]:
    """The one edit that the arguments are, or the several that they list."""
    return arguments.get("edits") or [arguments]


def _new_text(edit: Json) -> str:
    for key in ("content", "new_string", "new_source"):
        if key in edit:
            return str(edit[key])
    return ""
