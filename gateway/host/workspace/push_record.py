"""What the host remembers of a conversation's pushes. Field names here are a stored format."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from backends.files import write_atomically
from gateway.host.workspace.changes.change import Entry
from gateway.host.workspace.storage import writing

_FILE_NAME = "pushes.json"


@dataclass(frozen=True, kw_only=True)
class Push:
    turn_id: str
    branch: str
    commit: str
    replaces: str = ""  # the remote's newest commit, if the push is forced
    title: str = ""  # with the description, as it was approved
    description: str = ""
    was_approved: bool = True  # as in `Published`
    covered_fixes: int = 0


@dataclass(frozen=True, kw_only=True)
class Merge:
    """A merge that is half done: the files hold its result, and the branch has yet to move."""

    what: str  # what is being merged, in words for people
    head: str  # where the branch was
    tree: str  # the result, conflict markers included
    conflicts: tuple[str, ...]
    committed: dict[str, Entry]  # what to commit for the files that also hold uncommitted work
    parents: tuple[str, ...]  # of the commit to make; without a message, the one to move to
    message: str = ""
    author: tuple[str, ...] = ()  # name, address and date, if it is someone else's commit


@dataclass(frozen=True, kw_only=True)
class Fix:
    """The progress of a turn that mends the pull request, so that its next run can go on."""

    turn_id: str
    after_turn: str  # the latest in the undo log when it began
    earlier_work: tuple[str, ...] = ()  # the files that had unpublished changes when it began
    let_others_run: bool = False  # people's turns ran while it waited to continue
    has_taken_in: bool = False
    has_merged_base: bool = False
    answer: str | None = None  # the agent's, once it has finished
    changed: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PushRecord:
    branch: str = ""  # on the forge
    ended_branches: tuple[str, ...] = ()  # their pull requests were merged or closed
    shared: str = ""  # the remote branch's newest commit that we have pushed or taken in
    our_commits: tuple[str, ...] = ()  # the only ones that a forced push may simply replace
    copies: dict[str, str] = field(default_factory=dict)  # from others' commits to unpushed copies
    stale_submodules: tuple[str, ...] = ()  # a merge updated their commit, but not their files
    attempt: Push | None = None  # stored before a push, until we know how that ended
    latest: Push | None = None
    merge: Merge | None = None
    fix: Fix | None = None


_FORMAT = TypeAdapter(PushRecord)


def read_push_record(host_files: Path) -> PushRecord:
    try:
        return _FORMAT.validate_python(json.loads((host_files / _FILE_NAME).read_text()))
    except FileNotFoundError:
        return PushRecord()


def write_push_record(host_files: Path, record: PushRecord) -> None:
    # Pydantic's own JSON cannot carry a file name that is not valid UTF-8.
    text = json.dumps(_FORMAT.dump_python(record))
    with writing("the record of what was pushed"):
        host_files.mkdir(exist_ok=True)
        write_atomically(host_files / _FILE_NAME, text.encode())


def branches_of_neighbours(host_files: Path) -> set[str]:
    """Every name under which the conversations of this repository have pushed from this host."""
    names = set()
    for path in host_files.parent.glob(f"*/{_FILE_NAME}"):
        # A checkout may have a file of that name too.
        if path.parent.suffix == host_files.suffix:
            record = read_push_record(path.parent)
            names.update([record.branch, *record.ended_branches])
    return names
