"""The one door for a run's tool calls and questions: a rule decides, or else a person."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from pathlib import Path

from backends.tools.calls import READ_CHECK_SUFFIX
from backends.types import (
    Access,
    Capabilities,
    Decision,
    PermissionOption,
    Question,
    ToolKind,
    ToolState,
    ToolStatus,
)
from gateway.host.permissions.fingerprints import fingerprint
from gateway.host.permissions.grants import grant_for
from gateway.host.permissions.judge import Rules
from gateway.host.progress import RunProgress
from gateway.model.runner import CHANGES_STATE, RunSpec, ToolRecord

_SEARCHING = (ToolKind.READ, ToolKind.EXECUTE)


class ToolGate:
    def __init__(
        self, spec: RunSpec, board: RunProgress, rules: Rules, directory: Path, uploads: Path
    ) -> None:
        self._access, self._grants = spec.access, set(spec.grants)
        self._board, self._rules = board, rules
        self._directory, self._uploads = directory, uploads
        self._open: dict[str, ToolRecord] = {}
        self._round = 1
        self._filters_searches = False

    def begin_round(self, capabilities: Capabilities) -> None:
        self._filters_searches = capabilities.filters_searches

    async def observe(self, call: ToolState) -> None:
        """Note a state that the agent announced."""
        call = self._own(call)
        known = self._open.get(call.id)
        unasked = "full access" if self._access is Access.FULL else "the agent, without asking"
        self._record(replace(known, call=call) if known else ToolRecord(call, by=unasked))
        if not known and call.status is ToolStatus.RUNNING and call.kind in CHANGES_STATE:
            await self._board.flush()

    async def authorize(self, subject: ToolState | Question) -> Decision:
        if isinstance(subject, Question):
            return await self._ask(subject)
        call = replace(self._own(subject), status=ToolStatus.RUNNING)
        is_read_check = call.id.endswith(READ_CHECK_SUFFIX)
        decision = self._judge(call, self._rules)
        repository = self._rules.repository
        passed = decision is not None and decision.allowed
        if not passed and repository.unreadable and call.kind in _SEARCHING and not is_read_check:
            # Many repositories deny a pattern such as `*.pem`, and have no such file.
            repository = await asyncio.to_thread(repository.with_covered_files, self._directory)
            decision = self._judge(call, self._rules.narrowed(repository))
        if decision and is_read_check and call.id not in self._open:
            return decision
        if decision is None:
            self._record(ToolRecord(call, "waiting"))
            grant = grant_for(call, self._directory)
            try:
                decision = await self._ask(call, grant)
            except asyncio.CancelledError:
                self._record(ToolRecord(call, "denied", "withdrawn"))
                raise
            if decision.option is PermissionOption.ALLOW_CONVERSATION:
                if grant:
                    self._grants.add(grant)
                decision = replace(decision, option=PermissionOption.ALLOW)
        self._record(ToolRecord(call, "allowed" if decision.allowed else "denied", decision.by))
        if decision.allowed and call.kind in CHANGES_STATE:
            await self._board.flush()
        return decision

    def end_round(self, *, completed: bool) -> None:
        """The agent has returned, so none of its calls is running or waiting any more."""
        status = ToolStatus.DONE if completed else ToolStatus.FAILED
        for record in list(self._open.values()):
            if record.verdict == "waiting":
                self._record(ToolRecord(record.call, "denied", "withdrawn"))
            elif record.call.status is ToolStatus.RUNNING:
                self._record(replace(record, call=replace(record.call, status=status)))
        self._open.clear()
        self._round += 1

    def _judge(self, call: ToolState, rules: Rules) -> Decision | None:
        return rules.judge(
            call,
            self._directory,
            self._access,
            self._grants,
            [self._uploads],
            filters_searches=self._filters_searches,
        )

    def _own(self, call: ToolState) -> ToolState:
        """Some CLIs number their calls from zero in each process."""
        return call if self._round == 1 else replace(call, id=f"{self._round}:{call.id}")

    def _record(self, record: ToolRecord) -> None:
        if record.verdict == "denied":
            record = replace(record, call=replace(record.call, status=ToolStatus.FAILED))
        self._open[record.call.id] = record
        self._board.record(record)

    async def _ask(self, subject: ToolState | Question, grant: str = "") -> Decision:
        mark = fingerprint(subject, self._directory)
        return await self._board.ask(subject, str(self._directory), mark, grant)
