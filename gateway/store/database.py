"""Runs transactions on the database's own thread."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import aiosqlite

from gateway.clock import REAL_CLOCK, Clock
from gateway.store.errors import explained
from gateway.store.migrate import open_and_migrate
from gateway.store.sql import Sql

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class _Write:
    transaction: Callable[[Sql], Any]
    result: Future[Any]


class Database(aiosqlite.Connection):
    """A transaction is one plain function, which takes an `Sql`.

    So it costs one thread switch, and no cancelled task can leave it half done. A write may
    be rolled back and run again, so it must change nothing but the database.

    aiosqlite has no public way to run a function on its thread. This class alone uses its
    private members, and pyproject.toml pins the versions that have them.
    """

    def __init__(self, path: Path, clock: Clock = REAL_CLOCK) -> None:
        super().__init__(lambda: open_and_migrate(path, clock), iter_chunk_size=64)
        self.path = path
        self.clock = clock
        # After each commit, the outbox queues that it added to. The hub's `Outbox` reads this.
        self.outbox_wake_ups: asyncio.Queue[str] = asyncio.Queue()
        self._waiting_writes: deque[_Write] = deque()

    async def read(
        self, transaction: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run(db: Sql) -> T:
            with explained(self.path), db:
                db.execute("BEGIN")
                return transaction(db, *args, **kwargs)

        return await self._on_thread(run)

    async def write(
        self, transaction: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns once it is on disk. Writes that wait together share one commit."""
        loop = asyncio.get_running_loop()
        result: Future[T] = Future()
        self._waiting_writes.append(_Write(lambda db: transaction(db, *args, **kwargs), result))
        await self._on_thread(lambda db: self._commit_waiting_writes(db, loop))
        return result.result()

    def _commit_waiting_writes(self, db: Sql, loop: asyncio.AbstractEventLoop) -> None:
        writes = [self._waiting_writes.popleft() for _ in range(len(self._waiting_writes))]
        if writes:
            self._commit(db, writes, loop)

    def _commit(self, db: Sql, writes: list[_Write], loop: asyncio.AbstractEventLoop) -> None:
        db.outbox_queues_to_wake.clear()
        try:
            with explained(self.path), db:
                db.execute("BEGIN IMMEDIATE")
                values = [write.transaction(db) for write in writes]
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
        try:
            await super()._connect()
        except BaseException:
            self._thread.join()  # otherwise it may outlive the loop, and print a traceback
            raise
        return self
