"""What a conversation's first run need not do again, since its checkout was a spare."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.host.workspace.changes.checkpoints import Checkpoint


@dataclass(frozen=True, kw_only=True)
class HeadStart:
    """Its presence also means that the spare was just found to be at its base's newest commit."""

    checkpoint: Checkpoint  # from after the set-up command, and before the agent was started
    watched: tuple[str, ...]  # `checkpoint` also holds the git-ignored files that match these globs
    is_remote_unchanged: bool  # the remote's other branches and its tags have not moved either
