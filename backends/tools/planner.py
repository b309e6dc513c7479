"""Works out what a tool call would do, so that it can be judged before it is done."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from backends.diff import unified_diff
from backends.process.tasks import uninterrupted
from backends.tools import files
from backends.tools.arguments import (
    BashArguments,
    EditArguments,
    GlobArguments,
    GrepArguments,
    ReadArguments,
    ToolArguments,
    WriteArguments,
)
from backends.tools.bash import run_bash
from backends.tools.calls import READ_CHECK_SUFFIX, Image, ToolError
from backends.tools.paths import ToolPaths
from backends.tools.search import list_readable, run_search
from backends.tools.search_process import SearchQuery
from backends.types import Authorize, BackendAdapterConfig, ToolKind, ToolState, TurnRequest


@dataclass(frozen=True)
class ToolPlan:
    """What a tool call would do, and how to do it once it is allowed."""

    state: ToolState
    perform: Callable[[], Awaitable[str | Image]]


class ToolPlanner:
    def __init__(
        self, config: BackendAdapterConfig, request: TurnRequest, authorize: Authorize
    ) -> None:
        self._config = config
        self._sandbox = request.sandbox
        self._paths = ToolPaths(request)
        self._authorize = authorize

    async def plan(self, state: ToolState, arguments: ToolArguments) -> ToolPlan:
        """Fills in the state's paths, diff or command. This changes no file and runs nothing."""
        match arguments:
            case ReadArguments():
                return self._plan_read(state, arguments)
            case WriteArguments() | EditArguments():
                return await self._plan_change(state, arguments)
            case GlobArguments() | GrepArguments():
                return self._plan_search(state, arguments)
            case BashArguments():
                return self._plan_command(state, arguments)

    def _plan_read(self, state: ToolState, arguments: ReadArguments) -> ToolPlan:
        written = arguments.file_path
        path = self._paths.resolve_for_reading(written)

        async def perform() -> str | Image:
            self._paths.require_same_target(written, path)
            return await asyncio.to_thread(files.read, path, arguments.offset, arguments.limit)

        names = self._paths.names_to_judge(written, path)
        return ToolPlan(replace(state, paths=names), perform)

    async def _plan_change(
        self, state: ToolState, arguments: WriteArguments | EditArguments
    ) -> ToolPlan:
        written = arguments.file_path
        path = self._paths.resolve_for_changing(written)
        names = self._paths.names_to_judge(written, path)
        # A change reveals the old content: the diff shows it, and a failed edit tests a guess.
        if path.exists() and not await self._may_read(state, names):
            raise ToolError(
                f"Permission denied: {written} may not be read, so it cannot be changed."
            )
        if isinstance(arguments, WriteArguments):
            change = await asyncio.to_thread(files.plan_write, path, arguments.content)
        else:
            change = await asyncio.to_thread(files.plan_edit, path, arguments)
        name = names[0]
        diff = await asyncio.to_thread(unified_diff, name, change.before, change.after)

        async def perform() -> str:
            self._paths.require_same_target(written, path)
            # A thread cannot be cancelled. Waiting for it means that nothing lands after a stop.
            await uninterrupted(asyncio.to_thread(change.apply))
            return f"Created {name}." if change.before is None else f"Changed {name}."

        return ToolPlan(replace(state, paths=names, detail=diff), perform)

    def _plan_search(self, state: ToolState, arguments: GlobArguments | GrepArguments) -> ToolPlan:
        written = arguments.path
        top = self._paths.resolve_for_reading(written)
        if isinstance(arguments, GlobArguments):
            query = SearchQuery(top=str(top), glob=arguments.pattern)
        else:
            query = SearchQuery(
                top=str(top),
                glob=arguments.glob or "*",
                regex=arguments.pattern,
                ignore_case=arguments.ignore_case,
            )

        async def perform() -> str:
            self._paths.require_same_target(written, top)
            top.stat()  # a mistyped folder is an error, not "nothing found"
            found = await run_search(query, self._config.state_dir)
            found_by_name = {self._paths.name(path): lines for path, lines in found.items()}
            return await list_readable(found_by_name, partial(self._may_read, state))

        names = self._paths.names_to_judge(written, top)
        return ToolPlan(replace(state, paths=names, filtered=True), perform)

    def _plan_command(self, state: ToolState, arguments: BashArguments) -> ToolPlan:
        async def perform() -> str:
            return await run_bash(arguments, self._paths.root, self._config, self._sandbox)

        return ToolPlan(replace(state, command=arguments.command, detail=""), perform)

    async def _may_read(self, state: ToolState, names: Sequence[str]) -> bool:
        # It asks under the calling tool's name, since `allowed_tools` may have that and not Read.
        read = ToolState(
            id=state.id + READ_CHECK_SUFFIX, name=state.name, kind=ToolKind.READ, paths=tuple(names)
        )
        decision = await self._authorize(read)
        return decision.allowed
