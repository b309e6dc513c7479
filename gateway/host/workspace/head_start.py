"""What a conversation's first run need not do again, since its checkout was a spare."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.host.workspace.changes.checkpoints import Checkpoint


@dataclass(frozen=True, kw_only=True)
class HeadStart:
    """The spare's base branch has just been found to be current."""

    checkpoint: Checkpoint  # from after the set-up command, and before the agent was started
    watched: tuple[str, ...]  # the globs under which that holds git-ignored files too
    is_remote_unchanged: bool  # in its other branches and its tags as well
