"""The state of one file, and a change from one state to another."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

# A file's state, in the form in which the undo log stores it. Equal entries mean no change.
#   "MODE OBJECT"  as in git's index: git has the contents
#   ""             there is no such file
#   "? STAMP"      we have no copy, and the stamp changes when the file does
Entry = str

ABSENT: Entry = ""
UNKNOWN: Entry = "?"  # there was a file, and we know nothing more of it
NESTED_REPOSITORY: Entry = "? repository"

MAX_SAVED_BYTES = 64 * 2**20

_NO_FILE_MODE = "000000"
_PLAIN_FILE_MODES = ("100644", "100755")
_SUBMODULE_MODE = "160000"


def git_entry(mode: str, object_id: str) -> Entry:
    """The entry for a mode and an object id as git prints them."""
    return ABSENT if mode == _NO_FILE_MODE else f"{mode} {object_id}"


def unsaved_entry(size: int, modified_ns: int) -> Entry:
    """The entry for a file that is too large to copy, or that cannot be read."""
    return f"{UNKNOWN} {size} {modified_ns}"


def object_of(entry: Entry) -> str:
    """The id of the file's contents. Empty if git has none."""
    return entry.partition(" ")[2] if _can_restore(entry) else ""


def is_plain_file(entry: Entry) -> bool:
    return entry.startswith(_PLAIN_FILE_MODES)


def is_submodule(entry: Entry) -> bool:
    return entry.startswith(_SUBMODULE_MODE)


def mode_of(entry: Entry) -> str:
    return entry.partition(" ")[0]


def _can_restore(entry: Entry) -> bool:
    return not entry.startswith((UNKNOWN, _SUBMODULE_MODE))


class Change(NamedTuple):
    """One file's change. It is a tuple, since the undo log stores it as a list of three."""

    path: str  # from the repository's root
    before: Entry
    after: Entry

    @property
    def saved(self) -> bool:
        """False for nested repositories and huge files, which cannot be shown or put back."""
        return _can_restore(self.before) and _can_restore(self.after)

    def inverse(self) -> Change:
        return Change(self.path, before=self.after, after=self.before)


def read_raw_diff(output: bytes) -> list[Change]:
    """The changes that `git diff-tree -r -z` has printed."""
    # Two fields for each file: ":OLD_MODE NEW_MODE OLD_OBJECT NEW_OBJECT STATUS", and its path.
    fields = os.fsdecode(output).split("\0")
    changes = []
    for description, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old_id, new_id, _status = description.removeprefix(":").split(" ")
        changes.append(Change(path, git_entry(old_mode, old_id), git_entry(new_mode, new_id)))
    return changes


def combined(earlier: Iterable[Change], later: Iterable[Change]) -> list[Change]:
    """Join two lists of changes into one change for each file.

    If someone else changed a file between the two, only the later change counts.
    """
    by_path = {change.path: change for change in earlier}
    for change in later:
        first = by_path.get(change.path)
        if first and first.after == change.before:
            change = Change(change.path, first.before, change.after)
        by_path[change.path] = change
    return sorted(change for change in by_path.values() if change.before != change.after)
