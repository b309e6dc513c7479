"""The adapter that starts a CLI afresh for each call."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from backends.beneath import read_beneath
from backends.cli.adapter import CliAdapter
from backends.cli.door import Callbacks
from backends.cli.records import json_records
from backends.cli.spec import CliSpec, LaunchContext, OneShot, Output, PromptDelivery
from backends.cli.tool_states import updated_state
from backends.cli.validation import unreadable_result, validated, validated_result
from backends.deadline import Deadline
from backends.errors import BAD_JSON_ERRORS, CallError, error_result
from backends.process.capture import Capture
from backends.process.spawn import Process, lines
from backends.process.tasks import run_together
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    ErrorKind,
    Event,
    SessionStarted,
    StreamCallback,
    ToolState,
    TurnRequest,
)

MAX_ARGUMENT_BYTES = 100_000  # Linux allows 131,072
MAX_OUTPUT_BYTES = 256 * 2**20
_MAX_SCRATCH_BYTES = 2**20


class OneShotAdapter(CliAdapter):
    def __init__(self, spec: CliSpec, config: BackendAdapterConfig) -> None:
        if spec.oneshot is None:
            raise BackendError(f"{spec.name} has no one-shot mode. Set BACKEND_MODE=live.")
        super().__init__(spec, config, replace(spec.capabilities, approvals=False))
        self._oneshot = spec.oneshot

    async def release(self, session_id: str) -> None:
        """Nothing is kept running between calls."""

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        deadline = Deadline(self._config.timeout_ms)
        reader = _OutputReader(self._oneshot, on_event, request.session_id)
        call = partial(self._call, reader, Callbacks(on_event, deadline.pausing(authorize)))
        result = await self._supervise(call, request, on_event, deadline, reader)
        if result.usage and not result.usage.model:
            model = request.model or self._config.model
            result = replace(result, usage=replace(result.usage, model=model))
        result = self._conclude(result, reader)
        if result.session_id and result.session_id != reader.session_id:
            await on_event(SessionStarted(result.session_id))
        return result

    async def _call(
        self, reader: _OutputReader, callers: Callbacks, context: LaunchContext
    ) -> BackendEventResult:
        try:
            async with self._door.during_prompt(context.door, context.request, callers) as for_cli:
                reader.on_event = for_cli.on_event
                returncode = await self._run_process(context, reader)
            output = await self._gather_output(context, reader, returncode)
            return await asyncio.to_thread(self._parse, output)  # it may also read transcripts
        finally:
            with suppress(OSError):  # an agent may have put a folder there
                context.scratch.unlink()

    async def _run_process(self, context: LaunchContext, reader: _OutputReader) -> int:
        """Run the CLI to its end, and return its exit status."""
        launch = await asyncio.to_thread(self._oneshot.launch, context)  # it may search folders
        text = context.request.prompt if launch.prompt is None else launch.prompt
        prompt = text.encode(errors="replace")
        if self._oneshot.delivery is PromptDelivery.ARGUMENT and _can_be_an_argument(prompt):
            launch = replace(launch, args=[*launch.args, prompt.decode()])
            stdin = b""
        else:
            stdin = prompt
        async with self._program.running(launch, context) as process:
            process.feed(stdin)
            if session_id := launch.session_id or reader.session_id:
                await reader.emit([SessionStarted(session_id)])
            await reader.follow(process)
        return await process.wait()

    async def _gather_output(
        self, context: LaunchContext, reader: _OutputReader, returncode: int
    ) -> Output:
        scratch = ""
        with suppress(OSError):
            written = read_beneath(context.scratch.parent, context.scratch, _MAX_SCRATCH_BYTES)
            scratch = written.decode(errors="replace")
        transcript = ""
        read_transcript = self._oneshot.transcript
        if read_transcript and reader.session_id:
            transcript = await asyncio.to_thread(read_transcript, context, reader.session_id)
        return Output(
            stdout=reader.stdout.text(),
            stderr=reader.stderr.text(),
            returncode=returncode,
            scratch=scratch,
            share=self._program.totals.share,
            transcript=transcript,
        )

    def _parse(self, output: Output) -> BackendEventResult:
        try:
            result = validated_result(self._oneshot.parse(output))
        except BAD_JSON_ERRORS as error:
            result = unreadable_result(self.name, error)
        if self._oneshot.cumulative and result.usage and result.session_id:
            result = replace(result, usage=output.share(result.session_id, result.usage, None))
        return with_exit_status(self.name, result, output)


def _can_be_an_argument(prompt: bytes) -> bool:
    looks_like_an_option = prompt.startswith(b"-")
    return (
        0 < len(prompt) <= MAX_ARGUMENT_BYTES and b"\0" not in prompt and not looks_like_an_option
    )


def with_exit_status(name: str, result: BackendEventResult, output: Output) -> BackendEventResult:
    """A non-zero exit is an error whatever was printed, and quotes stderr."""
    if output.returncode == 0:
        return result
    reported = result.response_text if result.is_error else ""
    message = reported or f"{name} exited with status {output.returncode}."
    stderr = error_result(output.stderr).response_text  # tidied, as `reported` has been
    if stderr not in reported:
        message += f"\n{stderr}"
    failed = error_result(message, result.error_kind, result.session_id)
    return replace(failed, usage=result.usage, rejected=result.rejected or failed.rejected)


class _OutputReader:
    """Collects one process's output, and meanwhile passes it on as events."""

    def __init__(self, oneshot: OneShot, on_event: StreamCallback, session_id: str | None) -> None:
        self.session_id = session_id
        self.stdout = Capture(MAX_OUTPUT_BYTES)
        self.stderr = Capture()
        self.log = Capture()  # both streams, as they came
        self._oneshot = oneshot
        self.on_event = on_event
        self._resumed_id = session_id
        self._announced_id: str | None = None
        self._tool_calls: dict[str, ToolState] = {}

    async def follow(self, process: Process) -> None:
        """Read until the process has ended and both of its pipes are empty."""
        await run_together(
            self._read_stdout(process), self._read_stderr(process), self._end_after_exit(process)
        )

    async def emit(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, SessionStarted):
                if event.session_id == self._announced_id:
                    continue
                self._adopt_session(event.session_id)
            elif isinstance(event, ToolState):
                event = updated_state(self._tool_calls.get(event.id), event)
                self._tool_calls[event.id] = event
            await self.on_event(event)

    def _adopt_session(self, session_id: str) -> None:
        # Asked to resume a session that they do not know, some CLIs silently start a new one.
        if self._resumed_id is not None and session_id != self._resumed_id:
            problem = f"The agent no longer knows session {self._resumed_id}."
            raise CallError(problem, ErrorKind.SESSION_LOST)
        self.session_id = session_id
        self._announced_id = session_id

    async def _end_after_exit(self, process: Process) -> None:
        await process.wait()
        await process.end()  # what it left behind may hold the pipes open

    async def _read_stdout(self, process: Process) -> None:
        async for line in lines(process.stdout):
            self.stdout.add(line)
            self.log.add(line)
            for record in json_records(line.decode(errors="replace")):
                try:
                    events = [validated(event) for event in self._oneshot.events(record)]
                except BAD_JSON_ERRORS:
                    continue
                await self.emit(events)

    async def _read_stderr(self, process: Process) -> None:
        async for line in lines(process.stderr):
            self.stderr.add(line)
            self.log.add(line)
            await self.emit(self._oneshot.stderr_events(line.decode(errors="replace")))
