"""What the host writes after an agent's answer never costs that answer."""

import asyncio
import threading
from pathlib import Path

import pytest

from backends.types import BackendEventResult
from gateway.masking import Masker
from tests.host.scripted import Scripted, finish, outcome_of, sh, spec

ANSWER = BackendEventResult("The answer.", "s1", raw_log="printed")


async def test_a_stop_while_the_raw_log_is_written(host, tmp_path, monkeypatch):
    loop, writing, may_go_on = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def mask_slowly(masker, text):
        loop.call_soon_threadsafe(writing.set)
        may_go_on.wait()
        return text

    monkeypatch.setattr(Masker, "mask_log", mask_slowly)
    runner, turn = await host(Scripted(ANSWER)), spec()
    await runner.start(turn)
    await writing.wait()
    await runner.cancel(turn.run_id)
    loop.call_later(0, may_go_on.set)  # just after the stop, which is a timer too
    assert (await outcome_of(runner, turn)).text.startswith("The answer.")
    assert "printed" in (tmp_path / f"data/logs/{turn.turn_id}.log").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
async def test_a_full_disk(host, tmp_path):
    runner, turn = await host(Scripted(ANSWER)), spec()
    (tmp_path / "data/logs").mkdir()
    (tmp_path / f"data/logs/{turn.turn_id}.log").symlink_to("/dev/full")
    assert (await finish(runner, turn)).text == "The answer."


async def test_any_other_fault_in_writing_the_raw_log(host, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Masker, "mask_log", fail)
    assert (await finish(await host(Scripted(ANSWER)), spec())).text == "The answer."


async def test_an_undo_log_that_cannot_be_written(host, repo, tmp_path):
    async def change_and_spoil(request, on_event, authorize):
        sh(tmp_path, "touch work/a; cd data/checkpoints/c1; T=$(echo turns-*); rm -r $T; touch $T")
        return "The answer."

    outcome = await finish(await host(Scripted(change_and_spoil)), spec())
    assert "\n\nThe answer.\n\n" in outcome.text and "undo log" in outcome.text
