"""Ending asyncio tasks without leaving their clean-up half done."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

_T = TypeVar("_T")


async def uninterrupted(work: Awaitable[_T]) -> _T:
    """Await `work` to its end. If we are cancelled meanwhile, that is raised only afterwards."""
    task = asyncio.ensure_future(work)
    cancelled: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        _discard_outcome(task)
        raise cancelled
    return task.result()


async def run_together(*work: Awaitable[object]) -> None:
    """Run all of it at once. After a failure or a cancellation, end the rest and wait for that.

    `asyncio.gather` would return before the rest has cleaned up, and a `TaskGroup` would wrap the
    failure in an exception group.
    """
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        pending = set(tasks)
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()  # raises what the task raised
    finally:
        await cancel_and_wait(*tasks)


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    """Cancel the tasks and wait for them, whatever their outcome."""
    pending = [task for task in tasks if task.cancel()]  # false for one that is already done
    if pending:
        await uninterrupted(asyncio.wait(pending))
    for task in tasks:
        _discard_outcome(task)


async def best_effort(work: Awaitable[object], seconds: float) -> None:
    """Give the work this long, and ignore any failure, as for an agent that may not answer."""
    with suppress(Exception):
        await asyncio.wait_for(work, seconds)


def _discard_outcome(ended: asyncio.Future[Any]) -> None:
    if not ended.cancelled():
        ended.exception()  # or asyncio would log it as never retrieved


def first_error(error: BaseException) -> BaseException:
    """The first exception in an exception group, at any depth. Any other error is returned."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
