"""Decides a run's tool calls and questions: by a rule, or else by asking a person."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from backends.toolbox import SuppliedTool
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
from gateway.host.permissions.boundary import is_built_in_and_local
from gateway.host.permissions.fingerprints import fingerprint, former_fingerprints
from gateway.host.permissions.grants import grant_for
from gateway.host.permissions.harmless import is_harmless_command
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.outside import paths_outside
from gateway.host.permissions.supply import Supply
from gateway.host.permissions.threads import in_check_thread
from gateway.host.progress import RunProgress
from gateway.model.connections import without_connections
from gateway.model.runner import INSIDE_THE_SANDBOX, RunSpec, ToolRecord

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

_CALL_NUMBER = re.compile(r"([0-9]{1,9}):")  # before a tool call's id, from the second call on


@dataclass(frozen=True)
class Assessment:
    """All that the rules and the files say about a tool call."""

    decision: Decision | None  # None: a person must decide
    harmless: bool
    # These are for the person's card.
    fingerprint: str = ""
    grant: str = ""
    outside: tuple[tuple[str, str], ...] = ()
    former_fingerprints: tuple[str, ...] = ()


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
        # So that cards come in the order of the requests, and a run takes only one thread.
        self._one_check_at_a_time = asyncio.Lock()
        # These four are about the call to the agent that is under way.
        self._call_number = _first_free_call_number(progress)
        self._records: dict[str, ToolRecord] = {}
        self._filters_searches = False
        self._supply = Supply.of_run(spec)

    def begin_call(self, capabilities: Capabilities, tools: Iterable[SuppliedTool] = ()) -> None:
        self._filters_searches = capabilities.filters_searches
        self._supply = replace(self._supply, names=frozenset(tool.full_name for tool in tools))

    def end_call(self, *, completed: bool) -> None:
        """The agent has returned, so none of its tool calls is running or waiting any more."""
        status = ToolStatus.DONE if completed else ToolStatus.FAILED
        for record in list(self._records.values()):
            if record.verdict == "waiting":
                self.record(withdrawn(record.call))
            elif record.call.status is ToolStatus.RUNNING:
                self.record(replace(record, call=replace(record.call, status=status)))
        self._records.clear()
        self._call_number += 1

    async def observe(self, tool_call: ToolState) -> None:
        """Record a state that the agent announced, whether or not it asked first."""
        tool_call = self._with_unique_id(tool_call)
        known = self._records.get(tool_call.id)
        if known and _does_the_same(known.call, tool_call):
            self.record(replace(known, call=tool_call))
            return
        # It may be running already, so it is recorded before we look at what it does.
        record = known or ToolRecord(tool_call, by=self._who_let_it_run(tool_call))
        self.record(replace(record, call=tool_call, harmless=self._supply.is_chat_tool(tool_call)))
        if tool_call.status is ToolStatus.RUNNING and tool_call.kind is ToolKind.EXECUTE:
            await self._mark_if_harmless(tool_call)
        await self._wait_until_stored(tool_call)

    async def authorize(self, subject: ToolState | Question) -> Decision:
        if isinstance(subject, Question):
            return await self._ask_question(subject)
        tool_call = replace(self._with_unique_id(subject), status=ToolStatus.RUNNING)
        if _is_read_check(tool_call) and tool_call.id not in self._records:
            # It is only part of another tool call, so it gets a record only if a person is asked.
            assessment = await self._check(self._assess, tool_call)
            if assessment.decision:
                return assessment.decision
        try:
            decision = await self._decide_and_record(tool_call)
        except asyncio.CancelledError:
            self.record(withdrawn(tool_call))
            raise
        await self._wait_until_stored(tool_call)
        return decision

    def _who_let_it_run(self, tool_call: ToolState) -> str:
        """For the record of a tool call about which the agent has not asked."""
        if self._access is Access.FULL:
            return "full access"
        if self._access is Access.AUTO and is_built_in_and_local(tool_call):
            return INSIDE_THE_SANDBOX
        return "the agent, without asking"

    async def _ask_question(self, question: Question) -> Decision:
        identity = await self._check(fingerprint, question, self._directory)
        return await self._progress.ask(question, str(self._directory), identity)

    async def _mark_if_harmless(self, tool_call: ToolState) -> None:
        harmless = await self._check(is_harmless_command, tool_call, self._directory)
        latest = self._records.get(tool_call.id)
        if harmless and latest and _does_the_same(latest.call, tool_call):
            self.record(replace(latest, harmless=True))

    async def _wait_until_stored(self, tool_call: ToolState) -> None:
        """Hold the agent back, so that no crash can hide a tool call that changes something."""
        record = self._records.get(tool_call.id)
        if record and record.may_be_acting:
            await self._progress.flush()

    async def _decide_and_record(self, tool_call: ToolState) -> Decision:
        if tool_call.id not in self._records:
            self.record(ToolRecord(tool_call, "waiting"))  # keeps its place during the check
        before = self._records[tool_call.id]
        assessment = await self._check(self._assess, tool_call)
        after = self._records.get(tool_call.id, before)
        if after.call.status is not before.call.status:  # the agent announced its end meanwhile
            tool_call = replace(tool_call, status=after.call.status)

        decision = assessment.decision
        if decision is None:
            if tool_call.kind is ToolKind.EDIT and after.call.paths == tool_call.paths:
                former = await self._check(former_fingerprints, after.call, self._directory)
                assessment = replace(assessment, former_fingerprints=former)
            decision = await self.decide_by_person(tool_call, assessment)
        elif decision.allowed:
            await self._progress.regain_slot()  # it may be lent, as while another call has a card
        self.record(replace(decided(tool_call, decision), harmless=assessment.harmless))
        return decision

    async def decide_by_person(self, tool_call: ToolState, assessment: Assessment) -> Decision:
        self.record(ToolRecord(tool_call, "waiting", harmless=assessment.harmless))
        decision = await self._progress.ask(
            tool_call,
            str(self._directory),
            assessment.fingerprint,
            assessment.grant,
            outside=assessment.outside,
            former_fingerprints=assessment.former_fingerprints,
        )
        if decision.option is not PermissionOption.ALLOW_CONVERSATION:
            return decision
        # We remember the grant. The agent is allowed only this once, so that it goes on asking.
        if assessment.grant:
            self._grants.add(assessment.grant)
        return replace(decision, option=PermissionOption.ALLOW)

    async def _check(self, function: Callable[[*_Arguments], _T], *arguments: *_Arguments) -> _T:
        async with self._one_check_at_a_time:
            return await in_check_thread(partial(function, *arguments))

    def _assess(self, tool_call: ToolState) -> Assessment:
        """Blocks."""
        directory = self._directory
        harmless = self._supply.is_chat_tool(tool_call) or is_harmless_command(tool_call, directory)
        if decision := self.decide_by_rule(tool_call):
            return Assessment(decision, harmless)
        grant = grant_for(tool_call, directory)
        outside = paths_outside(tool_call, directory, [self._uploads])
        return Assessment(None, harmless, fingerprint(tool_call, directory), grant, outside)

    def decide_by_rule(self, tool_call: ToolState) -> Decision | None:
        """None means that a person must decide."""
        return self._rules.judge(
            tool_call,
            self._directory,
            self._access,
            self._grants,
            [self._uploads],
            filters_searches=self._filters_searches,
            supply=self._supply,
        )

    def _with_unique_id(self, tool_call: ToolState) -> ToolState:
        """Some CLIs number their tool calls from zero in each process, so ids would repeat."""
        if self._call_number == 1:
            return tool_call
        return replace(tool_call, id=f"{self._call_number}:{tool_call.id}")

    def record(self, record: ToolRecord) -> None:
        if record.verdict == "denied":
            record = replace(record, call=replace(record.call, status=ToolStatus.FAILED))
        self._records[record.call.id] = record
        self._progress.record(record)


def decided(tool_call: ToolState, decision: Decision) -> ToolRecord:
    return ToolRecord(tool_call, "allowed" if decision.allowed else "denied", decision.by)


def withdrawn(tool_call: ToolState) -> ToolRecord:
    """The record of a tool call that stopped waiting before anyone decided."""
    return ToolRecord(tool_call, "denied", "withdrawn")


def _does_the_same(one: ToolState, other: ToolState) -> bool:
    """An agent may fill in or change a tool call after it has announced it."""
    if one.kind is ToolKind.OTHER and one.name != other.name:
        return False
    return (one.kind, one.command, one.directory) == (other.kind, other.command, other.directory)


def _is_read_check(tool_call: ToolState) -> bool:
    """Whether one of our own tools asks, in the course of its work, if it may read a file."""
    return tool_call.id.endswith(READ_CHECK_SUFFIX)


def _first_free_call_number(progress: RunProgress) -> int:
    """A run can have had another gate before this one."""
    used = [0]
    for record in without_connections(progress.tools):
        numbered = _CALL_NUMBER.match(record.call.id)
        used.append(int(numbered[1]) if numbered else 1)
    return max(used) + 1
