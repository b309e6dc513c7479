"""Threads for permission checks, which may take seconds of parsing and of looking at files.

They are a pool of their own. In asyncio's default pool, slow checks would keep everything else
waiting, such as the ending of a stopped agent's processes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

# Few, since each busy thread competes with the event loop for the interpreter.
_POOL = ThreadPoolExecutor(max_workers=4, thread_name_prefix="permissions")


async def in_check_thread(check: Callable[[], _T]) -> _T:
    """The check must change nothing: if it has begun, it runs on after a cancellation."""
    return await asyncio.get_running_loop().run_in_executor(_POOL, check)
