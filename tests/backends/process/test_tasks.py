"""Clean-up that outlasts a cancellation."""

import asyncio
import gc

import pytest

from backends.process.tasks import uninterrupted


async def test_a_cancellation_leaves_no_failure_of_the_clean_up_to_be_logged():
    logged = []
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: logged.append(context["message"]))
    clean_up = loop.create_future()
    waiting = asyncio.create_task(uninterrupted(clean_up))
    await asyncio.sleep(0)
    waiting.cancel()
    clean_up.set_exception(OSError())
    with pytest.raises(asyncio.CancelledError):
        await waiting
    del clean_up, waiting
    await asyncio.sleep(0)  # until now, the callback that woke this test has held them
    gc.collect()
    assert logged == []
