"""Keeps track of the repositories that an agent in a sandbox may have created.

A sandbox shows an existing `.git` read-only. Where there is none, an agent can make one, and its
config would run the agent's commands as soon as we ran git there without a sandbox. So such a
directory is marked as *unvetted*, until the operator has checked it and deleted the mark.
"""

from __future__ import annotations

from pathlib import Path

from gateway.host.layout import DataLayout
from gateway.host.workspace.git.repo import Repo


def mark_as_unvetted(layout: DataLayout, directory: Path) -> None:
    mark = layout.unvetted_mark(directory)
    mark.parent.mkdir(exist_ok=True)
    mark.touch()


def is_unvetted(layout: DataLayout, repo: Repo) -> bool:
    """Whether git must not run on this repository outside the sandbox.

    Always false with SANDBOX=off, since there is then no sandbox to get out of.
    """
    return bool(repo.commands.confine) and layout.unvetted_mark(repo.root).exists()
