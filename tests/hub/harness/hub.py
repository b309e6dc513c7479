"""One installation of the hub, which a test starts, stops and crashes."""

import asyncio
import json
import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from tests.hub.harness.forge import MemoryForge, MemoryForges
from tests.hub.harness.platform import MemoryPlatform, MemoryTerminal
from tests.hub.harness.seams import Database, LocalRunner, Settings, open_hub


class WatchedDatabase(Database):
    """Tells the clock of the work on its thread, and can fail as a disk or a process does."""

    write_error = None

    async def read(self, *arguments, **named):
        with self._in_flight():
            return await super().read(*arguments, **named)

    async def write(self, *arguments, **named):
        if self.write_error:
            raise self.write_error
        with self._in_flight():
            return await super().write(*arguments, **named)

    @contextmanager
    def _in_flight(self):
        work = asyncio.Future()
        self.clock.work_on_threads.add(work)
        try:
            yield
        finally:
            self.clock.work_on_threads.remove(work)
            work.set_result(None)


class InlineExecutor(ThreadPoolExecutor):
    """Does the work of `asyncio.to_thread` at once, so that settling cannot overlook it."""

    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class Hub:
    _empty_database = b""  # migrated once, since that waits for the disk

    def __init__(self, root, clock, chat, runner):
        self.workspace = root / "workspace"
        self.workspace.mkdir(exist_ok=True)
        self.chats = [chat]
        self.forge = MemoryForge(clock)
        self.agent = None  # if set, the real `LocalRunner` runs it, in place of `runner`
        self.other_agents = []  # further backends beside `agent`
        self.platform_class = MemoryPlatform
        self.console = None  # if set, this is a terminal's hub
        self._root, self._clock, self._runner = root, clock, runner
        self._variables = {"data_dir": root / "data", "allowed_users": "*", "environ": {}}
        self._serving = None
        asyncio.get_running_loop().set_default_executor(InlineExecutor())

    async def start(self, channels=None, repositories=None, schedules=None, **variables):
        """Settings stay for later starts. The first three are those sections of CONFIG_FILE."""
        if channels or repositories or schedules:
            config = variables["config_file"] = self._root / "team.yaml"
            by_id = {place.channel: section for place, section in (channels or {}).items()}
            sections = {"channels": by_id, "repositories": repositories, "schedules": schedules}
            config.write_text(json.dumps({name: each for name, each in sections.items() if each}))
        self._variables |= variables
        self._settings = Settings(**self._variables)
        await self._create(self._settings.database)
        self.database = await WatchedDatabase(self._settings.database, clock=self._clock)
        await self.database.execute("PRAGMA synchronous = OFF")  # no test cuts the power
        self.stopping = asyncio.Event()
        self._serving = asyncio.create_task(self._serve())
        await self._clock.settle()

    async def _create(self, path):
        if not Hub._empty_database:
            async with Database(path):
                pass
            Hub._empty_database = path.read_bytes()
        elif not path.exists():
            path.parent.mkdir()
            path.write_bytes(Hub._empty_database)

    async def _serve(self):
        settings, runner = self._settings, self._runner
        if self.agent:
            backends = {agent.name: agent for agent in (self.agent, *self.other_agents)}
            runner = LocalRunner(settings, default_workspace=self.workspace, backends=backends)
        platform_class = MemoryTerminal if self.console else self.platform_class
        platforms = [platform_class(chat) for chat in self.chats]
        owner = self.console.owner if self.console else ""
        await runner.open()
        try:
            async with open_hub(
                settings,
                self.database,
                runner,
                platforms,
                owner=owner,
                observer=self.console,
                forges=MemoryForges(self.forge),
            ) as hub:
                self._queue = hub.queue
                await self.stopping.wait()
                await hub.drain(settings.shutdown_grace_seconds)
        finally:
            await runner.close()

    @property
    def running(self):
        return bool(self._serving) and not self._serving.done()

    async def begin_to_stop(self):
        """As on SIGTERM."""
        self.stopping.set()
        await self._clock.settle()

    async def stop(self):
        """An orderly stop, with as much of the grace period as it takes."""
        await self.begin_to_stop()
        for _ in range(int(self._settings.shutdown_grace_seconds) + 1):
            if self.running:
                await self._clock.advance(1)
        await self.exited()

    async def crash(self):
        """As on SIGKILL: nothing more is stored."""
        self.database.write_error = asyncio.CancelledError()
        self._serving.cancel()
        await self._clock.settle()
        with suppress(asyncio.CancelledError):
            await self.exited()

    async def restart(self, **variables):
        await self.stop()
        await self.start(**variables)

    async def crash_and_restart(self, **variables):
        await self.crash()
        await self.start(**variables)

    async def exited(self):
        """The hub has ended. Raises the error that ended it, if one did."""
        assert not self.running
        serving, self._serving = self._serving, None
        await self.database.close()
        serving.result()

    async def close(self):
        if self._serving:
            await self.crash()

    async def submit(self, describe):
        """As a source of turns does."""
        turn = await self._queue.submit(describe)
        await self._clock.settle()
        return turn

    def fail_writes(self, error):
        self.database.write_error = error

    def sql(self, query, *parameters):
        with closing(sqlite3.connect(self._settings.database)) as db, db:
            return db.execute(query, parameters).fetchall()
