"""SIGTERM can reach the loop at any moment, even together with an answer from the database."""

import asyncio

import pytest

from gateway.hub.dispatch import queued
from gateway.store import turns
from tests.hub.harness.chat import GENERAL, RANDOM

pytestmark = pytest.mark.parametrize("ticks", range(4))


def stop_after(hub, method, transaction, ticks):
    """The transaction's caller goes on this many loop ticks after the hub is told to stop."""
    real = getattr(hub.database, method)

    async def patched(function, *arguments, **named):
        result = await real(function, *arguments, **named)
        if function is transaction and not hub.stopping.is_set():
            hub.stopping.set()
            for _ in range(ticks):
                await asyncio.sleep(0)
        return result

    setattr(hub.database, method, patched)


async def test_a_correction_that_is_being_queued_runs_after_the_restart(hub, chat, ticks):
    await hub.start()
    stop_after(hub, "write", turns.change_intent, ticks)
    await chat.say("!steer do it")
    await hub.restart()
    assert chat.texts() == ["Done: do it"]


async def test_a_turn_that_is_about_to_hurry_a_sweep_does_not_spoil_the_stop(hub, chat, ticks):
    await hub.start()
    await chat.say("a", place=RANDOM)
    await chat.say("b", place=GENERAL)
    chat.faults.hang("history")
    await chat.reconnect()
    stop_after(hub, "read", queued._find_next, ticks)
    await chat.say("c", place=RANDOM)
    await hub.stop()
    assert hub.sql("SELECT state FROM turns WHERE text = 'c'") == [("waiting",)]
