"""Temporal's real development server, on loopback."""

import asyncio
import contextlib
from pathlib import Path

from tests.programs import free_port, program


class TemporalServer:
    """`async with TemporalServer(folder) as server`. Its state outlasts `kill` and `start`."""

    def __init__(self, folder: Path, *more_options):
        self._folder = folder
        self._more_options = more_options
        self._process = None
        self.port = free_port()

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    async def __aenter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            await self.start()
        except BaseException:
            await self.kill()
            raise
        return self

    async def __aexit__(self, *_):
        await self.kill()

    async def start(self, forget=False):
        from temporalio.client import Client
        from temporalio.service import RPCError

        if forget:
            for file in self._folder.glob("temporal.db*"):
                file.unlink()
        log = self._folder / "temporal.log"
        with log.open("ab") as output:
            self._process = await asyncio.create_subprocess_exec(
                program("temporal"),
                *("server", "start-dev", "--headless", "--ip", "127.0.0.1"),
                *("--port", str(self.port), "--db-filename", str(self._folder / "temporal.db")),
                *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"),
                *self._more_options,
                env={"HOME": str(self._folder)},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        async with asyncio.timeout(120):
            while True:
                assert self._process.returncode is None, log.read_text()
                with contextlib.suppress(RuntimeError, RPCError):
                    await (await Client.connect(self.address)).count_workflows()
                    return
                await asyncio.sleep(0.1)

    async def kill(self):
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()


class Cable:
    """A way to the server that a test can cut: `async with Cable(server) as cable`."""

    def __init__(self, server):
        self._port = server.port
        self._ends = set()
        self._whole = True

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self.cut()
        self._listener.close()

    def cut(self):
        self._whole = False
        for end in self._ends:
            end.transport.abort()

    def mend(self):
        self._whole = True

    async def _join(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            with contextlib.closing(far_writer):
                if self._whole:
                    await asyncio.gather(
                        self._copy(reader, far_writer), self._copy(far_reader, writer)
                    )

    async def _copy(self, reader, writer):
        self._ends.add(writer)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        self._ends.discard(writer)
