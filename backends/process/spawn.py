"""The one place that spawns a child, drains its pipes, and ends it with all it started."""

from __future__ import annotations

import asyncio
import signal
import time
import uuid
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from backends.process import orphans
from backends.process.capture import Capture
from backends.process.descendants import TAG_VARIABLE, end_all, find_tree
from backends.process.tasks import uninterrupted

MAX_LINE_BYTES = 256 * 2**20
_PID_REUSE_SECONDS = 10  # after this long, a pid may have been given to a new process
_PIPE_CLOSE_SECONDS = 1


class Process:
    """A child and its descendants. Whoever spawns one reads its stdout, and awaits `end`."""

    def __init__(
        self,
        transport: asyncio.SubprocessTransport,
        pipes: _Pipes,
        tag: str,
        record: Path | None,
        older_pids: set[int],
    ) -> None:
        assert pipes.stdin and pipes.stdout and pipes.stderr
        self.pid = transport.get_pid()
        self.stdin = pipes.stdin
        self.stdout = pipes.stdout
        self.stderr = pipes.stderr
        self.root = _look_up(self.pid)
        self._transport = transport
        self._pipes = pipes
        self._tag = tag
        self._record = record
        self._older_pids = older_pids  # these ran before the child, so it did not start them
        self._started = time.monotonic()
        self._ending: asyncio.Task[None] | None = None

    @property
    def returncode(self) -> int | None:
        return self._transport.get_returncode()

    async def wait(self) -> int:
        """Wait until the child itself exits, whoever still holds its pipes."""
        await self._pipes.exited.wait()
        return self.returncode or 0

    def feed(self, data: bytes) -> None:
        """Send all of the input, and close it."""
        self.stdin.write(data)
        self.stdin.close()

    def descendants(self, skip: Collection[int] = ()) -> list[psutil.Process]:
        """Blocks. Detached ones are included, and the pids in `skip` are not."""
        return [each for each in find_tree(self._tag, self.root, skip) if each.pid != self.pid]

    async def end(self) -> None:
        """End the whole tree, even if cancelled meanwhile. The pipes then read to their end."""
        if self._ending is None:
            self._ending = asyncio.create_task(self._end())
        await uninterrupted(self._ending)

    async def _end(self) -> None:
        await self._end_tree()
        await self._close_pipes()
        if self._record:
            self._record.unlink(missing_ok=True)

    async def _end_tree(self) -> None:
        is_young = time.monotonic() - self._started < _PID_REUSE_SECONDS
        unrelated = self._older_pids if is_young else set()
        if self.returncode is not None and unrelated.issuperset(psutil.pids()):
            return
        await asyncio.to_thread(end_all, lambda: find_tree(self._tag, self.root, unrelated))

    async def _close_pipes(self) -> None:
        with suppress(TimeoutError):  # a process of another user may hold the pipes
            async with asyncio.timeout(_PIPE_CLOSE_SECONDS):
                await self._pipes.exited.wait()
                if self.stdin.transport.get_write_buffer_size():  # input that was never read
                    self.stdin.transport.abort()
                await self._pipes.closed.wait()
        self._transport.close()


class _Pipes(asyncio.subprocess.SubprocessStreamProtocol):
    """Tells the child's exit from the end of its pipes, which asyncio's own `wait` does not."""

    def __init__(self) -> None:
        super().__init__(MAX_LINE_BYTES, asyncio.get_running_loop())
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def _look_up(pid: int) -> psutil.Process | None:
    """None for a child that has already gone."""
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


async def spawn(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], state_dir: Path | None = None
) -> Process:
    """Raises `OSError` if it cannot start. With `state_dir`, `reap_orphans` can find it."""
    # A cancellation must not reach asyncio while it starts the child. It would kill the child
    # alone, and then wait for pipes that the child's own children hold open.
    starting = asyncio.create_task(_start(argv, cwd, env, state_dir))
    try:
        return await uninterrupted(starting)
    except asyncio.CancelledError:
        if not starting.cancelled() and not starting.exception():
            await starting.result().end()
        raise


async def _start(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], state_dir: Path | None
) -> Process:
    tag = uuid.uuid4().hex
    record = orphans.record_path(state_dir, tag) if state_dir else None
    if record:
        orphans.write_record(record, None)  # first, so that a kill at any moment leaves a trail
    older_pids = set(psutil.pids())
    try:
        transport, pipes = await asyncio.get_running_loop().subprocess_exec(
            _Pipes,
            *argv,
            cwd=cwd,
            env={**env, "PWD": str(cwd), TAG_VARIABLE: tag},
            start_new_session=True,
        )
    except BaseException:  # if the loop is closing, the child may have started all the same
        await uninterrupted(asyncio.to_thread(end_all, lambda: find_tree(tag, skip=older_pids)))
        if record:
            record.unlink(missing_ok=True)
        raise
    process = Process(transport, pipes, tag, record, older_pids)
    if record:
        with suppress(OSError):  # the tag alone will do
            orphans.write_record(record, process.root)
    return process


async def lines(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Every line, skipping any above `MAX_LINE_BYTES`."""
    while not stream.at_eof():
        try:
            line = await stream.readline()
        except ValueError:
            continue
        if line:
            yield line


@dataclass(frozen=True)
class Completed:
    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False


async def run_command(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: bytes = b"",
    timeout: float,
    state_dir: Path | None = None,
    max_output: int = 16 * 2**20,
) -> Completed:
    """Run for at most `timeout` seconds, leaving nothing behind. Long output loses its middle."""
    process = await spawn(argv, cwd=cwd, env=env, state_dir=state_dir)
    stdout = Capture(max_output)
    stderr = Capture(max_output)
    readers = asyncio.gather(stdout.drain(process.stdout), stderr.drain(process.stderr))
    timed_out = False
    try:
        process.feed(stdin)
        async with asyncio.timeout(timeout):
            await process.wait()
    except TimeoutError:
        timed_out = True
    finally:
        await uninterrupted(asyncio.gather(process.end(), readers))
    returncode = -signal.SIGKILL if process.returncode is None else process.returncode
    return Completed(returncode, bytes(stdout.bytes()), bytes(stderr.bytes()), timed_out)


async def reap_orphans(state_dir: Path) -> int:
    """End what a killed threadhand left running. A living owner's processes are left alone."""
    return await asyncio.to_thread(orphans.end_orphans, state_dir)
