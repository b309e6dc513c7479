"""Runs transactions on the database's own thread."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import aiosqlite

from gateway.clock import REAL_CLOCK, Clock
from gateway.store.errors import Stalled, explained
from gateway.store.migrate import open_and_migrate
from gateway.store.sql import Sql
from gateway.store.stalls import Stalls

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class _Write:
    transaction: Callable[[Sql], Any]
    result: Future[Any] = field(default_factory=Future)
    is_awaited: bool = True  # False once its caller was cancelled, or has given up


class Database(aiosqlite.Connection):
    """A transaction is one plain function, which takes an `Sql`.

    So it costs one thread switch, and no cancelled task can leave it half done. A write may
    be rolled back and run again, so it must change nothing but the database.

    While the database is locked or its disk is full, writes wait in their order for as long as
    `stalls.patience` allows, and reads go on.

    aiosqlite has no public way to run a function on its thread. This class alone uses its
    private members, and pyproject.toml pins the versions that have them.
    """

    def __init__(self, path: Path, clock: Clock = REAL_CLOCK) -> None:
        super().__init__(lambda: open_and_migrate(path, clock), iter_chunk_size=64)
        self.path = path
        self.clock = clock
        self.stalls = Stalls()
        # After each commit, the outbox queues that it added to. The hub's `Outbox` reads this.
        self.outbox_wake_ups: asyncio.Queue[str] = asyncio.Queue()
        # The event loop only appends to `_waiting_writes`. Everything else that touches these two
        # runs on the database's thread.
        self._waiting_writes: deque[_Write] = deque()
        self._writes_are_stalled = False

    async def read(
        self, transaction: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run(db: Sql) -> T:
            with explained(self.path), db:
                db.execute("BEGIN")
                return transaction(db, *args, **kwargs)

        try:
            return await self._on_thread(run)
        except Stalled:  # rare: another process is recovering the log, or a sort needs the disk
            return await self.stalls.wait_out(lambda: self._on_thread(run))

    async def write(
        self, transaction: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns once it is on disk. Writes that wait together share one commit."""
        loop = asyncio.get_running_loop()
        write = _Write(lambda db: transaction(db, *args, **kwargs))

        async def try_again() -> None:
            if not write.result.done():
                await self._on_thread(lambda db: self._commit_stalled_writes(db, loop, write))

        self._waiting_writes.append(write)
        try:
            await self._on_thread(lambda db: self._commit_unless_stalled(db, loop))
            if not write.result.done():
                await self.stalls.wait_out(try_again)
        finally:
            write.is_awaited = False
        value: T = write.result.result()
        return value

    def _commit_unless_stalled(self, db: Sql, loop: asyncio.AbstractEventLoop) -> None:
        if self._writes_are_stalled:
            return
        try:
            self._commit_first(len(self._waiting_writes), db, loop)
        except Stalled:
            self._writes_are_stalled = True

    def _commit_stalled_writes(
        self, db: Sql, loop: asyncio.AbstractEventLoop, wanted: _Write
    ) -> None:
        """Store the waiting writes in order, up to `wanted`. Raises `Stalled` if that still fails.

        They are tried one by one, so that an attempt costs little however many wait. A write whose
        caller has given up is dropped.
        """
        while not wanted.result.done() and self._waiting_writes:
            if self._waiting_writes[0].is_awaited:
                self._commit_first(1, db, loop)
            else:
                self._waiting_writes.popleft()
        others = [self._waiting_writes.popleft() for _ in range(len(self._waiting_writes))]
        self._waiting_writes.extendleft(write for write in reversed(others) if write.is_awaited)
        self._writes_are_stalled = False
        self._commit_unless_stalled(db, loop)

    def _commit_first(self, count: int, db: Sql, loop: asyncio.AbstractEventLoop) -> None:
        """On `Stalled`, the writes that were not stored keep their places."""
        writes = [self._waiting_writes.popleft() for _ in range(count)]
        try:
            if writes:
                self._commit(db, writes, loop)
        except Stalled:
            unstored = [write for write in writes if not write.result.done()]
            self._waiting_writes.extendleft(reversed(unstored))
            raise

    def _commit(self, db: Sql, writes: list[_Write], loop: asyncio.AbstractEventLoop) -> None:
        db.outbox_queues_to_wake.clear()
        try:
            with explained(self.path), db:
                db.execute("BEGIN IMMEDIATE")
                values = [write.transaction(db) for write in writes]
        except Stalled:
            raise
        except Exception as error:
            if len(writes) == 1:
                writes[0].result.set_exception(error)
                return
            # All were rolled back. Run each alone, so that only the faulty one fails.
            for write in writes:
                self._commit(db, [write], loop)
            return
        for write, value in zip(writes, values, strict=True):
            write.result.set_result(value)
        for queue_key in db.outbox_queues_to_wake:
            loop.call_soon_threadsafe(self.outbox_wake_ups.put_nowait, queue_key)

    async def _on_thread(self, function: Callable[[Sql], T]) -> T:
        result: T = await self._execute(function, self._conn)  # type: ignore[no-untyped-call]
        return result

    async def _connect(self) -> Self:
        async def open_on_thread() -> Sql:
            opened: asyncio.Future[Sql] = asyncio.Future()
            self._tx.put_nowait((opened, self._connector))
            return await opened

        try:
            self._connection = await self.stalls.wait_out(open_on_thread)
        except BaseException:
            self.stop()
            self._thread.join()  # otherwise it may outlive the loop, and print a traceback
            raise
        return self
