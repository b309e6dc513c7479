"""The one place that spawns a child, drains its pipes, and ends it with all it started."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from backends.process import descendants as tree
from backends.process.tasks import uninterrupted
from backends.text import omission_note

MAX_LINE_BYTES = 256 * 2**20
MAX_LOG_BYTES = 2**20
_T = TypeVar("_T")


class Capture:
    """The start and the end of a stream, within a size limit."""

    def __init__(self, limit: int = MAX_LOG_BYTES) -> None:
        self._limit = limit
        self._data = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._data += data
        if len(self._data) > 2 * self._limit:  # seldom, so that adding stays linear
            self._trim()

    def bytes(self) -> bytearray:
        self._trim()
        half = self._limit // 2
        note = omission_note(self._dropped, "bytes").encode() if self._dropped else b""
        return self._data[:half] + note + self._data[half:]

    def text(self) -> str:
        return self.bytes().decode(errors="replace")

    def _trim(self) -> None:
        if (excess := len(self._data) - self._limit) > 0:
            del self._data[self._limit // 2 : self._limit // 2 + excess]
            self._dropped += excess


class Process:
    """A child and its descendants. Whoever spawns one reads its stdout, and awaits `end`."""

    def __init__(
        self,
        transport: asyncio.SubprocessTransport,
        pipes: _Pipes,
        tag: str,
        record: Path | None,
        older: set[int],
    ) -> None:
        assert pipes.stdin and pipes.stdout and pipes.stderr
        self.pid = transport.get_pid()
        self.stdin, self.stdout, self.stderr = pipes.stdin, pipes.stdout, pipes.stderr
        self._transport, self._exited, self._closed = transport, pipes.exited, pipes.closed
        self._tag, self._record, self._older = tag, record, older
        self._born = time.monotonic()
        self._ending: asyncio.Task[None] | None = None
        self._root: psutil.Process | None = None
        with suppress(psutil.Error):
            self._root = psutil.Process(self.pid)

    @property
    def returncode(self) -> int | None:
        return self._transport.get_returncode()

    async def wait(self) -> int:
        """Until the child itself exits, whoever still holds its pipes."""
        await self._exited.wait()
        return self.returncode or 0

    def feed(self, data: bytes) -> None:
        """Send all of the input, and close it."""
        self.stdin.write(data)
        self.stdin.close()

    def descendants(self, skip: Collection[int] = ()) -> list[psutil.Process]:
        """Blocks. Detached ones are included, and the pids in `skip` are not."""
        return [each for each in tree.members(self._tag, self._root, skip) if each.pid != self.pid]

    async def end(self) -> None:
        """End the whole tree, even if cancelled meanwhile. The pipes then read to their end."""
        self._ending = self._ending or asyncio.create_task(self._end())
        await uninterrupted(self._ending)

    async def _end(self) -> None:
        # Skipping what ran before the child is safe only until pids may have come round again.
        skip = self._older if time.monotonic() - self._born < 10 else set()
        if self.returncode is None or not skip.issuperset(psutil.pids()):
            await asyncio.to_thread(tree.end, lambda: tree.members(self._tag, self._root, skip))
        with suppress(TimeoutError):  # a process of another user may hold the pipes
            async with asyncio.timeout(1):
                await self._exited.wait()
                if self.stdin.transport.get_write_buffer_size():
                    self.stdin.transport.abort()
                await self._closed.wait()
        self._transport.close()
        if self._record:
            self._record.unlink(missing_ok=True)


class _Pipes(asyncio.subprocess.SubprocessStreamProtocol):
    """Tells the child's exit from the end of its pipes, which asyncio's own `wait` does not."""

    def __init__(self) -> None:
        super().__init__(MAX_LINE_BYTES, asyncio.get_running_loop())
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def spawn(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], state_dir: Path | None = None
) -> Process:
    """Raises `OSError` if it cannot start. With `state_dir`, `reap_orphans` can find it."""
    tag = uuid.uuid4().hex
    record = state_dir / "processes" / f"{tag}.json" if state_dir else None
    if record:
        tree.record(record, None)  # first, so that a kill at any moment leaves a trail
    older = set(psutil.pids())
    try:
        transport, pipes = await asyncio.get_running_loop().subprocess_exec(
            _Pipes,
            *argv,
            cwd=cwd,
            env={**env, "PWD": str(cwd), tree.TAG: tag},
            start_new_session=True,
        )
    except BaseException:
        await uninterrupted(asyncio.to_thread(tree.end, lambda: tree.members(tag, skip=older)))
        if record:
            record.unlink(missing_ok=True)
        raise
    process = Process(transport, pipes, tag, record, older)
    if record:
        with suppress(OSError):  # the tag alone will do
            tree.record(record, process._root)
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


async def drain(stream: asyncio.StreamReader, sink: Callable[[bytes], None]) -> None:
    while data := await stream.read(2**16):
        sink(data)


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
    stdout, stderr = Capture(max_output), Capture(max_output)
    readers = asyncio.gather(drain(process.stdout, stdout.add), drain(process.stderr, stderr.add))
    timed_out = False
    try:
        process.feed(stdin)
        async with asyncio.timeout(timeout):
            await process.wait()
    except TimeoutError:
        timed_out = True
    finally:
        await uninterrupted(asyncio.gather(process.end(), readers))
    code = -9 if process.returncode is None else process.returncode
    return Completed(code, bytes(stdout.bytes()), bytes(stderr.bytes()), timed_out)


async def reap_orphans(state_dir: Path) -> int:
    """End what a killed threadhand left running. A living owner's processes are left alone."""
    return await asyncio.to_thread(tree.reap, state_dir / "processes")
