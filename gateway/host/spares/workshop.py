"""The parts of a host that spares are made with, and how a spare's files are taken away."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.host.contexts import JobContexts
from gateway.host.layout import DataLayout
from gateway.host.retiring import delete_retired, retire
from gateway.host.spares.names import SpareNames
from gateway.host.workspace.locator import WorkspaceLocator


@dataclass(frozen=True)
class Workshop:
    contexts: JobContexts
    names: SpareNames

    @property
    def layout(self) -> DataLayout:
        return self.contexts.layout

    @property
    def locator(self) -> WorkspaceLocator:
        return self.contexts.locator

    async def retire_spare(self, name: str) -> None:
        """Take all that was made under the name out of use. If cut short, it can be repeated."""
        if name not in self.names.unadopted():
            return
        layout = self.layout
        if self.contexts.sandboxes:
            self.contexts.sandboxes.forget(name)
        for checkout in layout.checkouts_of(name):
            await self.locator.worktrees.unregister(checkout, self.contexts.commands)
            layout.use_marker(checkout).unlink(missing_ok=True)
            layout.clone_mark(checkout).unlink(missing_ok=True)
            _retire_if_there(checkout)
            _retire_if_there(layout.host_files_of(checkout))
        _retire_if_there(layout.sandbox(name).root)
        _retire_if_there(layout.checkpoint_store(name))
        layout.boundary_mark(name).unlink(missing_ok=True)
        self.names.release(name)

    async def delete_retired_files(self) -> None:
        layout = self.layout
        await delete_retired(*layout.repository_folders(), layout.sandboxes, layout.checkpoints)


def _retire_if_there(folder: Path) -> None:
    with suppress(FileNotFoundError):
        retire(folder)
