"""One turn's fault ends that turn, and a full disk makes turns wait."""

import pytest

from gateway.hub.runs.asking.approvals import Approvals
from tests.files import leave_free
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.platform import MemoryPlatform
from tests.hub.harness.runner import command

FAILED = "threadhand failed on this request"


async def test_a_bug_while_a_turn_is_admitted_is_that_turns_answer(hub, chat):
    await hub.start()
    chat.faults.fail("person", KeyError("a bug"), times=ALWAYS)
    assert FAILED in await chat.ask("first")
    await chat.faults.mend()
    assert await chat.ask("second") == "Done: second"


async def test_a_request_that_breaks_every_reply_to_it_is_still_answered(hub, chat, monkeypatch):
    split = MemoryPlatform.split

    def choke_on_title(self, reply):
        assert "poison" not in reply.title
        return split(self, reply)

    monkeypatch.setattr(MemoryPlatform, "split", choke_on_title)
    await hub.start()
    assert FAILED in await chat.ask("poison")
    assert await chat.ask("second") == "Done: second"


@pytest.mark.parametrize("it_ends", [True, False])
async def test_the_next_turn_waits_a_minute_for_a_crashed_turns_run_to_end(
    hub, chat, clock, runner, monkeypatch, it_ends
):
    monkeypatch.delattr(Approvals, "ask")
    runner.stops_at_once = False
    await hub.start()
    await chat.say("slow")
    await chat.say("next")
    await runner.last.ask(command("make"))
    await clock.advance(59)
    assert runner.last.cancelled and runner.texts() == ["slow"]
    if it_ends:
        await runner.last.finish("Stopped.", stopped=True)
    else:
        await clock.advance(1)
    assert FAILED in chat.texts()[0] and chat.texts()[1:] == ["Done: next"]


async def test_on_a_full_disk_a_turn_waits_visibly_and_commands_work(hub, chat, clock, monkeypatch):
    await hub.start()
    with monkeypatch.context() as patch:
        leave_free(patch, 1)
        await chat.say("work")
        await clock.advance(10)
        assert "the disk is nearly full" in chat.statuses()[0].text
        assert hub.sql("SELECT kind FROM troubles") == [("disk",)]
        assert "1 waiting" in await chat.ask("!status")
    await clock.advance(5)
    assert chat.last.text == "Done: work"
    assert hub.sql("SELECT kind FROM troubles") == []


async def test_a_full_disk_is_shown_although_no_turn_waits(hub, clock, monkeypatch):
    await hub.start()
    leave_free(monkeypatch, 1)
    await clock.advance(5)
    assert hub.sql("SELECT kind FROM troubles") == [("disk",)]
