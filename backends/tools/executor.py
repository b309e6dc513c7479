"""Runs a turn's tool calls, each through `Authorize`."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from backends.diff import unified_diff
from backends.process.environment import agent_environment
from backends.process.spawn import run_command
from backends.process.tasks import uninterrupted
from backends.text import clip, well_formed
from backends.tools import files
from backends.tools.calls import (
    MAX_OUTPUT,
    READ_CHECK_SUFFIX,
    Image,
    ToolCall,
    ToolError,
    ToolResult,
)
from backends.tools.catalog import offered_tools
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    StreamCallback,
    ToolKind,
    ToolState,
    ToolStatus,
    TurnRequest,
)

SCAN_SECONDS = 60
MAX_FOUND = 500  # files in one result of glob or grep
_SCANNER = Path(__file__).with_name("search_process.py")


@dataclass(frozen=True)
class _Plan:
    """What a call would do, and how to do it once allowed."""

    state: ToolState
    perform: Callable[[], Awaitable[str | Image]]


class ToolExecutor:
    def __init__(
        self,
        config: BackendAdapterConfig,
        request: TurnRequest,
        on_event: StreamCallback,
        authorize: Authorize,
    ) -> None:
        self._config = config
        self._request = request
        self._on_event = on_event
        self._authorize = authorize
        self.tools = offered_tools(request.access, config.allowed_tools)

    def only_reads(self, call: ToolCall) -> bool:
        return any(t.name == call.name.lower() and t.kind is ToolKind.READ for t in self.tools)

    async def run(self, call: ToolCall) -> ToolResult:
        """A call that fails or is denied gives a result like any other."""
        state = ToolState(id=call.id, name=call.name, detail=clip(call.arguments, 2_000))
        try:
            tool = next((tool for tool in self.tools if tool.name == call.name.lower()), None)
            if tool is None:
                names = ", ".join(tool.name for tool in self.tools) or "none"
                raise ToolError(f"There is no tool `{call.name}` here. Available: {names}.")
            state = replace(state, name=tool.title, kind=tool.kind)
            plan = await _PLANNERS[tool.name](self, state, **tool.parse(call.arguments))
            state = plan.state
            await self._on_event(state)
            decision = await self._authorize(state)
            if not decision.allowed:
                raise ToolError(f"Permission denied. {decision.text}".strip())
            output = await plan.perform()
        except (ToolError, OSError, ValueError) as error:  # ValueError: a NUL, half a character
            await self._on_event(replace(state, status=ToolStatus.FAILED))
            return ToolResult(call.id, well_formed(clip(str(error), MAX_OUTPUT)), failed=True)
        await self._on_event(replace(state, status=ToolStatus.DONE))
        if isinstance(output, Image):
            return ToolResult(call.id, "The image is attached.", images=(output,))
        return ToolResult(call.id, well_formed(clip(output, MAX_OUTPUT)))

    async def _read(
        self, state: ToolState, file_path: str, offset: int = 1, limit: int = 2_000
    ) -> _Plan:
        path = self._resolve(file_path, reading=True)

        async def perform() -> str | Image:
            self._still_leads(file_path, path)
            return await asyncio.to_thread(files.read, path, offset, limit)

        return _Plan(replace(state, paths=self._names(file_path, path)), perform)

    async def _write(self, state: ToolState, file_path: str, content: str) -> _Plan:
        return await self._change(state, file_path, lambda path: files.plan_write(path, content))

    async def _edit(
        self,
        state: ToolState,
        file_path: str,
        old_string: str,
        new_string: str,
        replace_all: bool = False,
    ) -> _Plan:
        def plan(path: Path) -> files.FileChange:
            return files.plan_edit(path, old_string, new_string, replace_all)

        return await self._change(state, file_path, plan)

    async def _change(
        self, state: ToolState, name: str, plan: Callable[[Path], files.FileChange]
    ) -> _Plan:
        path = self._resolve(name)
        names = self._names(name, path)
        # The diff shows the old content, and "not in the file" is a way to guess it.
        if path.exists() and not await self._may_read(state, names):
            raise ToolError(f"Permission denied: {name} may not be read, so it cannot be changed.")
        change = await asyncio.to_thread(plan, path)
        diff = await asyncio.to_thread(unified_diff, names[0], change.before, change.after)

        async def perform() -> str:
            self._still_leads(name, path)
            await uninterrupted(asyncio.to_thread(change.apply))  # nothing lands after a stop
            return f"{'Created' if change.before is None else 'Changed'} {names[0]}."

        return _Plan(replace(state, paths=names, detail=diff), perform)

    async def _glob(self, state: ToolState, pattern: str, path: str = ".") -> _Plan:
        return self._search(state, path, glob=pattern)

    async def _grep(
        self,
        state: ToolState,
        pattern: str,
        path: str = ".",
        glob: str = "",
        ignore_case: bool = False,
    ) -> _Plan:
        return self._search(state, path, glob or "*", pattern, ignore_case)

    def _search(
        self,
        state: ToolState,
        name: str,
        glob: str,
        regex: str | None = None,
        ignore_case: bool = False,
    ) -> _Plan:
        top = self._resolve(name, reading=True)
        query = {"top": str(top), "glob": glob, "regex": regex, "ignore_case": ignore_case}

        async def perform() -> str:
            self._still_leads(name, top)
            top.stat()  # a mistyped folder is an error, not "nothing found"
            return await self._report(state, await self._scan(json.dumps(query)))

        return _Plan(replace(state, paths=self._names(name, top), filtered=True), perform)

    async def _scan(self, query: str) -> dict[str, list[str]]:
        done = await run_command(
            [sys.executable, "-P", str(_SCANNER)],
            cwd=_SCANNER.parent,
            env={k: v for k, v in os.environ.items() if k in ("HOME", "LANG", "PYTHONPATH")},
            stdin=query.encode(),
            timeout=SCAN_SECONDS,
            state_dir=self._config.state_dir,
            max_output=8_000_000,
        )
        if done.timed_out:
            raise ToolError(f"The search took over {SCAN_SECONDS} s. Narrow or simplify it.")
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(reason or "The search failed.")
        found = map(json.loads, done.stdout.splitlines())
        return {self._name(Path(path)): lines for path, lines in found}

    async def _report(self, state: ToolState, found: dict[str, list[str]]) -> str:
        """Denied files leave no trace, not even a count: that would confirm a guess."""
        names = list(found)
        lines: list[str] = []
        shown = size = 0
        for start in range(0, len(names), 100):
            for name in await self._readable(state, names[start : start + 100]):
                shown += 1
                for line in [f"{name}:{match}" for match in found[name]] or [name]:
                    size += len(line) + 1
                    if shown > MAX_FOUND or size > MAX_OUTPUT - 100:
                        return "\n".join([*lines, "[There is more: narrow the search.]"])
                    lines.append(line)
        return "\n".join(lines) or "Nothing found."

    async def _readable(self, state: ToolState, names: list[str]) -> list[str]:
        """One question for all of them; halve only where the answer is no."""
        if await self._may_read(state, names):
            return names
        if len(names) == 1:
            return []
        half = len(names) // 2
        return await self._readable(state, names[:half]) + await self._readable(state, names[half:])

    async def _may_read(self, state: ToolState, names: Sequence[str]) -> bool:
        # Under the calling tool's name, since `allowed_tools` may have that and not Read.
        read = ToolState(
            id=state.id + READ_CHECK_SUFFIX, name=state.name, kind=ToolKind.READ, paths=tuple(names)
        )
        return (await self._authorize(read)).allowed

    async def _bash(self, state: ToolState, command: str, timeout_seconds: int = 600) -> _Plan:
        seconds = min(timeout_seconds, 3_600)

        async def perform() -> str:
            argv = ["bash", "-c", command]
            if self._config.confine:
                argv = self._config.confine(argv, self._root, ())
            done = await run_command(
                argv,
                cwd=self._root,
                env=agent_environment(self._config),
                timeout=seconds,
                state_dir=self._config.state_dir,
                max_output=MAX_OUTPUT // 2 - 100,  # of each stream
            )
            streams = (data.rstrip(b"\n") for data in (done.stdout, done.stderr) if data)
            output = b"\n".join(streams).decode(errors="replace")
            if done.timed_out:
                raise ToolError(f"{output}\n[Ended after its limit of {seconds} s.]".lstrip())
            if done.returncode:
                raise ToolError(f"{output}\n[Exit code {done.returncode}.]".lstrip())
            return output or "[No output.]"

        return _Plan(replace(state, command=command, detail=""), perform)

    @cached_property
    def _root(self) -> Path:
        return self._request.directory.resolve()

    def _resolve(self, name: str, *, reading: bool = False) -> Path:
        request = self._request
        attached = [request.uploads, *(a.path for a in request.attachments)] if reading else []
        return files.resolve_inside(self._root, name, [path.resolve() for path in attached if path])

    def _still_leads(self, name: str, path: Path) -> None:
        """An approval can take hours, and a folder can become a link in that time."""
        if self._resolve(name, reading=True) != path:
            raise ToolError(f"{name} now leads somewhere else. Call again.")

    def _name(self, path: Path) -> str:
        name = str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)
        return f"./{name}" if name[0] in "~$" else name  # or it would be taken for the home folder

    def _names(self, name: str, path: Path) -> tuple[str, ...]:
        """The real file, and any link to it that was named: a rule may cover either."""
        given = Path(os.path.normpath(self._root / name))
        both = (path, given) if given != path and given.is_relative_to(self._root) else (path,)
        return tuple(map(self._name, both))


_PLANNERS: dict[str, Callable[..., Awaitable[_Plan]]] = {
    "read": ToolExecutor._read,
    "write": ToolExecutor._write,
    "edit": ToolExecutor._edit,
    "glob": ToolExecutor._glob,
    "grep": ToolExecutor._grep,
    "bash": ToolExecutor._bash,
}
