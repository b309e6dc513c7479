"""An agent that does what a scene tells it to, and the steps that scenes are made of."""

import asyncio
from dataclasses import replace

from backends.types import (
    BackendEventResult,
    Capabilities,
    ContextFill,
    Installation,
    Question,
    SessionStarted,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)
from tests.host.scripted import sh

HANG = object()  # a step that lasts until the agent is released
_USAGE = Usage(prompt_tokens=12_000, completion_tokens=345, cost_usd=0.25)
_FILL = ContextFill(24_000, 200_000)
_PROPOSAL = "TITLE: Round prices to cents\nDESCRIPTION:\nTotals were off by a cent."


class Agent:
    capabilities = Capabilities(
        sessions=True, approvals=True, tools=True, files=True, images=True, fetch=True, search=True
    )

    def __init__(self, name):
        self.name = name
        self.has_terminal = True
        self.proposal = _PROPOSAL
        self._calls = []
        self._released = asyncio.Event()

    def will(self, *steps):
        """Script one call. A text or a result ends it; without one it answers `Done.`

        A tool call or a question is asked for, and a list of tool calls side by side. A function
        gets the request and returns a step, if any. Any other step is an event.
        """
        self._calls.append(steps)

    def go_on(self):
        self._released.set()
        self._released = asyncio.Event()

    async def execute(self, request, on_event, authorize):
        session = request.session_id or "session-1"
        await on_event(SessionStarted(session))
        done = BackendEventResult("Done.", session, usage=_USAGE, context=_FILL)
        if "TITLE:" in request.prompt:
            return replace(done, response_text=self.proposal)
        for step in self._calls.pop(0) if self._calls else ():
            if callable(step) and asyncio.iscoroutine(step := step(request)):
                step = await step
            if isinstance(step, str):
                return replace(done, response_text=step)
            if isinstance(step, BackendEventResult):
                return step
            if step is HANG:
                await self._released.wait()
            elif isinstance(step, Question):
                await authorize(step)
            elif isinstance(step, ToolState):
                await _use(step, on_event, authorize)
            elif isinstance(step, list):
                await self._use_side_by_side(step, on_event, authorize)
            elif step:
                await on_event(step)
        return done

    async def _use_side_by_side(self, calls, on_event, authorize):
        """Each but the first waits for `go_on`, or chance would decide the order of their cards."""
        async with asyncio.TaskGroup() as tasks:
            for position, call in enumerate(calls):
                if position:
                    await self._released.wait()
                tasks.create_task(_use(call, on_event, authorize))

    async def validate(self): ...

    async def close(self): ...

    async def release(self, session_id): ...

    async def inspect(self):
        return Installation(self.name, "1.0", True, "")

    def resume_command(self, session_id):
        return [self.name, "--resume", session_id] if self.has_terminal else None


async def _use(call, on_event, authorize):
    """The tool call ends in the status that it was given, unless it is denied."""
    running = replace(call, status=ToolStatus.RUNNING)
    await on_event(running)
    if not (await authorize(running)).allowed:
        await on_event(replace(call, status=ToolStatus.FAILED))
    elif call != running:
        await on_event(call)


def tool(name, kind=ToolKind.OTHER, **fields):
    fields = {"status": ToolStatus.DONE, **fields}
    return ToolState(id=f"{name}{hash(repr(fields))}", name=name, kind=kind, **fields)


def run(command, **fields):
    return tool("Bash", ToolKind.EXECUTE, command=command, **fields)


def on_files(name, kind, *paths, **fields):
    """Agents name files by their absolute paths."""
    return lambda request: tool(
        name, kind, paths=tuple(str(request.directory / path) for path in paths), **fields
    )


def changes(command):
    """A step that really changes files, and is no tool call."""

    def step(request):
        sh(request.directory, command)

    return step


def fails(kind, text, **fields):
    return BackendEventResult(text, "session-1", True, kind, **fields)
