"""Reads `git status`."""

from __future__ import annotations

import os
from dataclasses import dataclass

from gateway.host.workspace.changes.change import ABSENT, Entry, git_entry
from gateway.host.workspace.git.repo import Repo

_OPTIONS = (
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
)
_HEAD_LINE = "# branch.oid "


@dataclass(frozen=True)
class GitStatus:
    head: str  # empty before the first commit
    committed: dict[str, Entry]  # each changed or untracked path, with its state in `head`
    ignored: list[str]  # folders end in a slash


async def read_status(repo: Repo) -> GitStatus:
    output = os.fsdecode(await repo.status(*_OPTIONS))
    head = ""
    committed: dict[str, Entry] = {}
    ignored = []
    for line in output.split("\0"):
        if line.startswith(_HEAD_LINE) and not line.endswith("(initial)"):
            head = line.removeprefix(_HEAD_LINE)
        elif line.startswith("1"):
            # 1 XY SUBMODULE MODE_IN_HEAD MODE MODE OBJECT_IN_HEAD OBJECT PATH
            fields = line.split(" ", 8)
            committed[fields[8]] = git_entry(fields[3], fields[6])
        elif line.startswith("u"):
            # A merge conflict, where stage 2 is HEAD's:
            # u XY SUBMODULE MODE_1 MODE_2 MODE_3 MODE OBJECT_1 OBJECT_2 OBJECT_3 PATH
            fields = line.split(" ", 10)
            committed[fields[10]] = git_entry(fields[4], fields[8])
        elif line.startswith("? "):
            committed.setdefault(line.removeprefix("? ").rstrip("/"), ABSENT)
        elif line.startswith("! "):
            ignored.append(line.removeprefix("! "))
    return GitStatus(head, committed, ignored)
