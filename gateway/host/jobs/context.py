"""One run's surroundings: what every job is given."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import structlog

from backends.text import clip
from gateway.host.agent.backends import Backends
from gateway.host.errors import HostError
from gateway.host.permissions.judge import Rules
from gateway.host.progress import RunProgress
from gateway.host.sandbox import uploads_for
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.checkpoints import Change, Checkpoints
from gateway.host.workspace.contract import Contract
from gateway.host.workspace.git import Repo
from gateway.host.workspace.undo_log import TurnChanges, UndoLog
from gateway.host.workspace.worktrees import Worktree
from gateway.masking import Masker
from gateway.model.runner import RunSpec
from gateway.settings import Settings

log = structlog.get_logger()

MAX_RAW_LOG = 2 * 2**20  # characters for one agent call; a turn keeps twice that
_SMALL_LOG = 32_768


@dataclass(frozen=True, kw_only=True)
class JobContext:
    spec: RunSpec
    board: RunProgress
    settings: Settings
    agents: Backends
    rules: Rules
    masker: Masker
    commands: CommandRunner
    directory: Path
    repo: Repo | None
    worktree: Worktree | None

    @property
    def root(self) -> Path:
        return self.repo.root if self.repo else self.directory

    @cached_property
    def uploads(self) -> Path:
        return uploads_for(self.settings.data_dir, self.directory)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        if not self.repo:
            raise HostError(
                f"This needs git, and `{self.directory}` is not in a git repository. "
                "Run `git init` there, or set WORKSPACE_DIR to a repository."
            )
        data = self.settings.data_dir
        store = data / "checkpoints" / self.spec.conversation
        private = [path.resolve() for path in (data, self.settings.env_file) if path]
        return Checkpoints(self.repo, store, private)

    @cached_property
    def journal(self) -> UndoLog:
        return UndoLog(self.checkpoints, self.settings.data_dir / "patches")

    @cached_property
    def contract(self) -> Contract:
        return Contract(self.spec.constraints, self.spec.scope, self.root, self.directory)

    def may_read(self, path: Path) -> bool:
        inside = path.resolve().is_relative_to(self.root.resolve())
        return inside and not self.rules.hides(path, self.directory)

    async def changes_since(self, turn: TurnChanges) -> list[Change]:
        return await self.checkpoints.since(turn.start, self.contract.watch(turn.watched))

    async def unchecked_breaches(self) -> list[str]:
        """The files that break the contract since a turn that was cut short and not continued."""
        turn = self.journal.latest() if self.contract.has_globs else None
        if not turn or (turn.changes is not None and not turn.shown_to):
            return []
        return [c.path for c in await self.changes_since(turn) if self.contract.objection(c.path)]

    async def keep_raw_log(self, backend: str, text: str) -> None:
        if len(text) > _SMALL_LOG:
            await asyncio.to_thread(self._append_log, backend, text)
        elif text:
            self._append_log(backend, text)

    def _append_log(self, backend: str, text: str) -> None:
        path = self.settings.data_dir / "logs" / f"{self.spec.turn_id}.log"
        entry = f"=== {backend}\n{clip(self.masker.mask_log(text), MAX_RAW_LOG)}\n"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                if file.tell() < MAX_RAW_LOG:
                    file.write(entry.encode(errors="replace"))
        except OSError as error:  # a full disk must not cost the answer
            log.warning("raw log not kept", path=str(path), error=str(error))
