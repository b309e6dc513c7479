"""Clean-up that outlasts a cancellation."""

import asyncio
import gc

import pytest

from backends.process.tasks import run_together, uninterrupted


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


@pytest.mark.parametrize("ending", [OSError, asyncio.CancelledError])
async def test_work_that_runs_together_has_all_cleaned_up_when_it_ends(ending):
    started, cleaned_up = asyncio.Event(), asyncio.Event()
    quick = asyncio.get_running_loop().create_future()

    async def slow_to_clean_up():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            for _ in range(10):
                await asyncio.sleep(0)
            cleaned_up.set()

    running = asyncio.create_task(run_together(quick, slow_to_clean_up()))
    await started.wait()
    if ending is OSError:
        quick.set_exception(OSError())
    else:
        running.cancel()
    with pytest.raises(ending):
        await running
    assert cleaned_up.is_set()
