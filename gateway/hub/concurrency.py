"""Runs several pieces of work at the same time."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from backends.process.tasks import first_error

T = TypeVar("T")
U = TypeVar("U")


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The results, in order. If one fails, the others are cancelled and its error is raised.

    Unlike `asyncio.gather`, this leaves nothing running when it fails or is cancelled.
    """
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as errors:
        error = first_error(errors)
        raise error from error.__cause__
    return [task.result() for task in tasks]


async def both(first: Coroutine[Any, Any, T], second: Coroutine[Any, Any, U]) -> tuple[T, U]:
    """As `all_of`, for two results of different types."""
    results: list[Any] = await all_of([first, second])
    return results[0], results[1]
