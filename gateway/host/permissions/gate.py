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

_MAY_SEARCH_FILES = (ToolKind.READ, ToolKind.EXECUTE)


class ToolGate:
    """Decides each tool call of a run, and records it with the name of whoever decided."""

    def __init__(
        self, spec: RunSpec, progress: RunProgress, rules: Rules, directory: Path, uploads: Path
    ) -> None:
        self._access = spec.access
        self._grants = set(spec.grants)
        self._progress = progress
        self._rules = rules
        self._directory = directory
        self._uploads = uploads
        # These three are about the call to the agent that is under way.
        self._call_number = 1
        self._records: dict[str, ToolRecord] = {}
        self._filters_searches = False

    def begin_call(self, capabilities: Capabilities) -> None:
        self._filters_searches = capabilities.filters_searches

    def end_call(self, *, completed: bool) -> None:
        """The agent has returned, so none of its tool calls is running or waiting any more."""
        status = ToolStatus.DONE if completed else ToolStatus.FAILED
        for record in list(self._records.values()):
            if record.verdict == "waiting":
                self._record(withdrawn(record.call))
            elif record.call.status is ToolStatus.RUNNING:
                self._record(replace(record, call=replace(record.call, status=status)))
        self._records.clear()
        self._call_number += 1

    async def observe(self, tool_call: ToolState) -> None:
        """Record a state that the agent announced, whether or not it asked first."""
        tool_call = self._with_unique_id(tool_call)
        if known := self._records.get(tool_call.id):
            self._record(replace(known, call=tool_call))
            return
        by = "full access" if self._access is Access.FULL else "the agent, without asking"
        self._record(ToolRecord(tool_call, by=by))
        if tool_call.status is ToolStatus.RUNNING and tool_call.kind in CHANGES_STATE:
            await self._progress.flush()

    async def authorize(self, subject: ToolState | Question) -> Decision:
        if isinstance(subject, Question):
            return await self._ask(subject)
        tool_call = replace(self._with_unique_id(subject), status=ToolStatus.RUNNING)
        decision = await self._decide_by_rule(tool_call)
        if decision is None:
            decision = await self._decide_by_person(tool_call)
        elif _is_read_check(tool_call) and tool_call.id not in self._records:
            return decision  # only part of another tool call, so it gets no record of its own

        self._record(decided(tool_call, decision))
        if decision.allowed and tool_call.kind in CHANGES_STATE:
            await self._progress.flush()
        return decision

    async def _decide_by_rule(self, tool_call: ToolState) -> Decision | None:
        """None means that a person must decide."""
        decision = self._judge(tool_call, self._rules)
        if decision is not None and decision.allowed:
            return decision
        repository = self._rules.repository
        may_search = tool_call.kind in _MAY_SEARCH_FILES and not _is_read_check(tool_call)
        if not (may_search and repository.unreadable):
            return decision
        # Many repositories deny a pattern such as `*.pem`, and have no such file. So look for
        # the files that really match, which is slow, and judge again.
        repository = await asyncio.to_thread(repository.with_covered_files, self._directory)
        return self._judge(tool_call, self._rules.narrowed(repository))

    async def _decide_by_person(self, tool_call: ToolState) -> Decision:
        self._record(ToolRecord(tool_call, "waiting"))
        grant = grant_for(tool_call, self._directory)
        try:
            decision = await self._ask(tool_call, grant)
        except asyncio.CancelledError:
            self._record(withdrawn(tool_call))
            raise
        if decision.option is not PermissionOption.ALLOW_CONVERSATION:
            return decision
        # We remember the grant. The agent is allowed only this once, so that it goes on asking.
        if grant:
            self._grants.add(grant)
        return replace(decision, option=PermissionOption.ALLOW)

    def _judge(self, tool_call: ToolState, rules: Rules) -> Decision | None:
        return rules.judge(
            tool_call,
            self._directory,
            self._access,
            self._grants,
            [self._uploads],
            filters_searches=self._filters_searches,
        )

    async def _ask(self, subject: ToolState | Question, grant: str = "") -> Decision:
        return await self._progress.ask(
            subject, str(self._directory), fingerprint(subject, self._directory), grant
        )

    def _with_unique_id(self, tool_call: ToolState) -> ToolState:
        """Some CLIs number their tool calls from zero in each process, so ids would repeat."""
        if self._call_number == 1:
            return tool_call
        return replace(tool_call, id=f"{self._call_number}:{tool_call.id}")

    def _record(self, record: ToolRecord) -> None:
        if record.verdict == "denied":
            record = replace(record, call=replace(record.call, status=ToolStatus.FAILED))
        self._records[record.call.id] = record
        self._progress.record(record)


def decided(tool_call: ToolState, decision: Decision) -> ToolRecord:
    return ToolRecord(tool_call, "allowed" if decision.allowed else "denied", decision.by)


def withdrawn(tool_call: ToolState) -> ToolRecord:
    """The record of a tool call that stopped waiting before anyone decided."""
    return ToolRecord(tool_call, "denied", "withdrawn")


def _is_read_check(tool_call: ToolState) -> bool:
    """Whether one of our own tools asks, in the course of its work, if it may read a file."""
    return tool_call.id.endswith(READ_CHECK_SUFFIX)
