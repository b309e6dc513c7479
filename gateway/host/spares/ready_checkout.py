"""A spare's checkout once it is set up, and the checks that it is still as a new one would be."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from gateway.host.errors import HostError
from gateway.host.spares.repository_state import RepositoryState
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.filling.first_index import refresh_first_index
from gateway.host.workspace.git.config import config_parameters
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.workspace import Workspace


class Stale(Exception):
    """A checkout that was made now would differ from the spare."""


class Touched(Stale):
    """Something has changed the spare's files, as one of its agent's hooks may."""


@dataclass(kw_only=True)
class ReadyCheckout:
    workspace: Workspace
    own: OwnCheckout
    base: str  # the branch's name
    state: RepositoryState  # as it was when the checkout was made
    checkpoint: Checkpoint
    watched: tuple[str, ...]  # as in `HeadStart`
    was_found_untouched: bool = False

    def insist_on_same_repository(self, state: RepositoryState) -> None:
        if not self.workspace.directory.is_dir():
            raise Stale("its checkout was deleted")
        is_clone = self.workspace.cloned_from is not None
        if not state.gives_same_checkout(self.state, self.base, is_clone=is_clone):
            raise Stale("its base branch or git's settings have changed")

    async def insist_on_untouched(self) -> None:
        """Compare its files with the checkpoint, and leave git ready to do that quickly."""
        await refresh_first_index(self.own)
        await self._compare_with_checkpoint()
        await self._looks_clean()

    async def insist_on_untouched_quickly(self) -> None:
        """For when a conversation is waiting."""
        # A sandbox keeps other conversations out, which leaves only what its own agent does.
        if self.workspace.commands.confine and self.was_found_untouched:
            return
        was_left_clean = not self.checkpoint.files  # by the set-up command
        if not (was_left_clean and self._is_on_same_commit() and await self._looks_clean()):
            await self._compare_with_checkpoint()

    async def _compare_with_checkpoint(self) -> None:
        watch = self.workspace.contract.watch(self.watched)
        try:
            changes = await self.workspace.checkpoints.since(self.checkpoint, watch)
        except HostError as error:
            raise Stale(f"git cannot read its checkout: {error}") from error
        if changes or not self._is_on_same_commit():
            raise Touched("its files have changed since it was set up")
        self.was_found_untouched = True

    def _is_on_same_commit(self) -> bool:
        return self.workspace.head_at_a_glance() == self.checkpoint.head

    async def _looks_clean(self) -> bool:
        """Git notes in the index which folders it has read, and is twice as fast the next time."""
        repo = self.own.repo
        env = {"GIT_OPTIONAL_LOCKS": "1", **config_parameters([("core.untrackedCache", "true")])}
        status = ("status", "--porcelain", "--untracked-files=normal")
        with suppress(HostError):
            return not await repo.git(*status, writable=repo.history_paths, env=env)
        return False
