"""Small records that are kept as JSON files. A kill leaves the old one or the new."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from backends.files import write_atomically
from gateway.host.workspace.storage import writing

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record")
_CLONE_RECORD = "record.json"
_WORKTREE_RECORD = "worktree.json"


@dataclass(frozen=True, kw_only=True)
class WorktreeRecord:
    """Its field names are a stored format. A worktree may be older than these records."""

    main_checkout: str
    base: str = ""  # as in `CheckoutRequest`, and so are the next two
    forge_branch: str = ""
    is_only_for_publishing: bool = False
    default_name: str | None = None  # the branch that `base` stood for
    is_complete: bool = False  # all its files are known to have been written
    is_being_attached: bool = False  # to a repository that has replaced its own


@dataclass(frozen=True, kw_only=True)
class CloneRecord:
    """Its field names are a stored format."""

    main_checkout: str
    base: str = ""  # as in `CheckoutRequest`, and so is the next
    forge_branch: str = ""
    steps_left: list[str] = field(default_factory=list)  # until the clone is finished
    # What the clone was last given of the mirror's `Snapshot`.
    url: str = ""
    refs: dict[str, str] = field(default_factory=dict)
    local_commit: str = ""
    fetch_failed: bool = False


def read_worktree_record(host_files: Path) -> WorktreeRecord | None:
    return read_record(host_files / _WORKTREE_RECORD, WorktreeRecord)


def write_worktree_record(host_files: Path, record: WorktreeRecord) -> None:
    with writing("this conversation's worktree"):
        host_files.mkdir(parents=True, exist_ok=True)
    write_record(host_files / _WORKTREE_RECORD, record)


def read_clone_record(host_files: Path) -> CloneRecord | None:
    return read_record(host_files / _CLONE_RECORD, CloneRecord)


def write_clone_record(host_files: Path, record: CloneRecord) -> None:
    write_record(host_files / _CLONE_RECORD, record)


def read_record(path: Path, kind: type[_Record]) -> _Record | None:
    try:
        return kind(**json.loads(path.read_text()))
    except FileNotFoundError:
        return None


def write_record(path: Path, record: DataclassInstance) -> None:
    with writing(f"`{path}`"):
        write_atomically(path, json.dumps(asdict(record)).encode())
