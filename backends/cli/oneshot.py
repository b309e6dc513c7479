"""The adapter that runs any CLI with a process per turn."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

from backends.cli.program import Program
from backends.cli.records import json_records, merged
from backends.cli.spec import CliSpec, LaunchContext, OneShot, Output, PromptDelivery
from backends.cli.validation import unreadable, validated, validated_result
from backends.deadline import Deadline
from backends.errors import BAD_JSON_ERRORS, CallError, error_result
from backends.process.spawn import Capture, Process, lines
from backends.process.tasks import uninterrupted
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    Cancelled,
    ErrorKind,
    Event,
    Installation,
    SessionStarted,
    StreamCallback,
    ToolState,
    TurnRequest,
)

MAX_ARGUMENT_BYTES = 100_000  # Linux allows 131,072
MAX_OUTPUT_BYTES = 256 * 2**20


class OneShotAdapter:
    def __init__(self, agent: CliSpec, config: BackendAdapterConfig) -> None:
        if agent.oneshot is None:
            raise BackendError(f"{agent.name} has no one-shot mode. Set BACKEND_MODE=live.")
        self.name = agent.name
        self.capabilities = replace(agent.capabilities, approvals=False, repository_setup=True)
        self._spec, self._config = agent.oneshot, config
        self._program = Program(agent, config, self.capabilities)

    async def validate(self) -> None:
        await self._program.validate()

    async def inspect(self) -> Installation:
        return await self._program.inspect()

    def resume_command(self, session_id: str) -> list[str] | None:
        return self._program.resume_command(session_id)

    async def release(self, session_id: str) -> None:
        """Nothing is kept warm."""

    async def close(self) -> None:
        self._program.close()

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        run = _OutputReader(self._spec, on_event, request.session_id)
        deadline = Deadline(self._config.timeout_ms)
        try:
            context = await self._program.context(request)
            began = datetime.now(UTC)
            try:
                async with deadline:
                    result = self._parse(await self._run(context, run))
            finally:
                context.scratch.unlink(missing_ok=True)
            if result.rejected:
                await self._program.retract(context, began, self.release)
        except TimeoutError:
            if not deadline.expired:
                raise
            result = deadline.result(run.session_id)
        except CallError as error:
            result = error_result(str(error), error.kind)
        except asyncio.CancelledError:
            await on_event(Cancelled(run.log.text()))
            raise
        if result.usage and not result.usage.model:
            model = request.model or self._config.model
            result = replace(result, usage=replace(result.usage, model=model))
        result = self._program.conclude(result, run.session_id, run.log.text())
        if result.session_id and result.session_id != run.session_id:
            await on_event(SessionStarted(result.session_id))
        return result

    async def _run(self, context: LaunchContext, run: _OutputReader) -> Output:
        launch = self._spec.launch(context)
        prompt = context.request.prompt if launch.prompt is None else launch.prompt
        stdin = prompt.encode(errors="replace")
        fits = 0 < len(stdin) <= MAX_ARGUMENT_BYTES and b"\0" not in stdin
        if self._spec.delivery is PromptDelivery.ARGUMENT and fits and not prompt.startswith("-"):
            launch, stdin = replace(launch, args=[*launch.args, stdin.decode()]), b""
        process = await self._program.start(launch, context)
        try:
            process.feed(stdin)
            if session_id := launch.session_id or run.session_id:
                await run.emit([SessionStarted(session_id)])
            await run.follow(process)
        finally:
            await process.end()
        scratch = context.scratch.read_text(errors="replace") if context.scratch.exists() else ""
        code = await process.wait()
        share = self._program.totals.share
        transcript = ""
        if self._spec.transcript and run.session_id:
            transcript = await asyncio.to_thread(self._spec.transcript, context, run.session_id)
        return Output(run.stdout.text(), run.stderr.text(), code, scratch, share, transcript)

    def _parse(self, output: Output) -> BackendEventResult:
        try:
            result = validated_result(self._spec.parse(output))
        except BAD_JSON_ERRORS as error:
            result = unreadable(self.name, error)
        if self._spec.cumulative and result.usage and result.session_id:
            result = replace(result, usage=output.share(result.session_id, result.usage, None))
        return with_exit_status(self.name, result, output)


def with_exit_status(name: str, result: BackendEventResult, output: Output) -> BackendEventResult:
    """A non-zero exit is an error whatever was printed, and quotes stderr."""
    if output.returncode == 0:
        return result
    said = result.response_text if result.is_error else ""
    stderr = error_result(output.stderr).response_text
    parts = [said or f"{name} exited with status {output.returncode}."]
    if stderr not in said:
        parts.append(stderr)
    failed = error_result("\n".join(parts), result.error_kind, result.session_id)
    return replace(failed, usage=result.usage, rejected=result.rejected or failed.rejected)


class _OutputReader:
    """One process's output, passed on as events while it is collected."""

    def __init__(self, spec: OneShot, on_event: StreamCallback, session_id: str | None) -> None:
        self._spec, self._on_event = spec, on_event
        self.session_id = self._resumed = session_id
        self._calls: dict[str, ToolState] = {}
        self._announced: str | None = None
        self.stdout, self.stderr, self.log = Capture(MAX_OUTPUT_BYTES), Capture(), Capture()

    async def follow(self, process: Process) -> None:
        tasks = [
            asyncio.create_task(step(process))
            for step in (self._read_stdout, self._read_stderr, self._end_after_exit)
        ]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await uninterrupted(asyncio.gather(*tasks, return_exceptions=True))

    async def emit(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, SessionStarted):
                if event.session_id == self._announced:
                    continue
                if self._resumed not in (None, event.session_id):  # some CLIs do, silently
                    lost = f"The agent no longer knows session {self._resumed}."
                    raise CallError(lost, ErrorKind.SESSION_LOST)
                self.session_id = self._announced = event.session_id
            elif isinstance(event, ToolState):
                event = self._calls[event.id] = merged(self._calls.get(event.id), event)
            await self._on_event(event)

    async def _end_after_exit(self, process: Process) -> None:
        await process.wait()
        await process.end()  # what it left behind may hold the pipes open

    async def _read_stdout(self, process: Process) -> None:
        async for line in lines(process.stdout):
            self.stdout.add(line)
            self.log.add(line)
            for record in json_records(line.decode(errors="replace")):
                try:
                    events = list(map(validated, self._spec.events(record)))
                except BAD_JSON_ERRORS:
                    continue
                await self.emit(events)

    async def _read_stderr(self, process: Process) -> None:
        async for line in lines(process.stderr):
            self.stderr.add(line)
            self.log.add(line)
            await self.emit(self._spec.stderr_events(line.decode(errors="replace")))
