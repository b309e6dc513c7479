"""Files rest in the spool: how many a turn may bring, and how long each is kept."""

import os
import shutil
from dataclasses import replace

import pytest

from gateway.chat.transfers import open_for_upload, save_download
from gateway.hub.runs import turn_files
from gateway.spool import Spool
from tests.files import files_in, in_memory, leave_free, spooled
from tests.hub.harness.chat import BOB, thread_of
from tests.hub.harness.platform import MemoryPlatform
from tests.hub.harness.seams import ChatError, File, Place, Post, TerminalPlatform

CHART = File("chart.png", b"\x89PNG chart")


@pytest.fixture(autouse=True)
def streaming_platform(monkeypatch):
    """The platform in memory moves its files through the spool, as the real ones do."""
    download, send = MemoryPlatform.download, MemoryPlatform.send

    async def download_to_disk(self, message, reference, path):
        async def chunks():
            yield (await download(self, message, reference, path)).data

        return await save_download(reference, chunks(), path)

    async def send_from_disk(self, place, post, key):
        if post.file:
            with open_for_upload(post.file) as content:
                post = replace(post, file=File(post.file.name, content.read()))
        return await send(self, place, post, key)

    monkeypatch.setattr(MemoryPlatform, "download", download_to_disk)
    monkeypatch.setattr(MemoryPlatform, "send", send_from_disk)


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "data")


def names(runner):
    return [file.name for file in runner.last.spec.files]


def make_old(spool):
    for path in spool.folder.iterdir():
        os.utime(path, (0, 0))


async def test_a_turn_takes_so_many_files_and_its_own_first(hub, chat, runner):
    await hub.start()
    thread = thread_of(await chat.say("", by=BOB, mention=False, files=[CHART]))
    own = [File(str(number), b"a") for number in range(21)]
    answer = await chat.ask("see", place=thread, files=own)
    assert names(runner) == [file.name for file in own[:20]]
    for name in ("20", "chart.png"):
        assert f"did not get `{name}`: a turn takes at most 20 files and 250 MiB" in answer


@pytest.mark.parametrize("announced", [True, False])
async def test_a_turn_takes_so_many_bytes(hub, chat, runner, spool, monkeypatch, announced):
    monkeypatch.setattr(turn_files, "MAX_TURN_MIB", 1)
    await hub.start()
    files = [File("a", bytes(600_000)), File("b", bytes(600_000)), File("c", b"c")]
    message = chat.write("see", files=files)
    if not announced:
        message = replace(message, files=tuple(replace(each, size=0) for each in message.files))
    await chat.deliver(message)
    assert "did not get `b`: a turn takes at most" in chat.last.text
    assert names(runner) == ["a", "c"] and len(files_in(spool)) == 2


async def test_a_paste_too_long_for_a_prompt_stays_a_file(hub, chat, runner, spool):
    await hub.start()
    assert await chat.ask("see", pasted="short") == "Done: see\n\nshort"
    assert files_in(spool) == []
    long = "x" * (turn_files.MAX_PASTED_BYTES + 1)
    assert await chat.ask("see", pasted=long) == "Done: see"
    assert in_memory(runner.last.spec.files[0]).data == long.encode()


async def test_with_little_room_a_turn_is_answered_without_its_file(hub, chat, spool, monkeypatch):
    await hub.start()
    leave_free(monkeypatch, 250)
    answer = await chat.ask("see", files=[CHART])
    assert answer.startswith("The agent did not get `chart.png`: the disk is nearly full")
    assert answer.endswith("Done: see") and files_in(spool) == []


async def undelivered_answer(hub, chat, runner, spool):
    """The hub has crashed with an answer and its file still to send."""
    await hub.start()
    runner.outcome = {"files": (spooled(spool, CHART),)}
    chat.faults.fail("send", ChatError("down"))
    await chat.say("plot")
    await hub.crash()
    assert not chat.posts()


async def test_an_answer_s_file_survives_a_crash_outside_the_database(hub, chat, runner, spool):
    await undelivered_answer(hub, chat, runner, spool)
    assert hub.sql("SELECT count(*), count(file) FROM outbox") == [(2, 0)]
    make_old(spool)
    await hub.start()
    assert (chat.last.file, files_in(spool)) == (CHART, [])


async def test_a_copy_of_data_dir_sends_and_deletes_its_own_file(
    hub, chat, runner, spool, tmp_path
):
    await undelivered_answer(hub, chat, runner, spool)
    copy = shutil.copytree(tmp_path / "data", tmp_path / "copy")
    await hub.start(data_dir=copy)
    assert chat.last.file == CHART
    assert (files_in(spool), files_in(Spool(copy))) == ([CHART.data], [])


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 1)])
async def test_a_file_that_is_gone_or_cut_short_gets_a_notice(hub, chat, runner, spool, damage):
    await undelivered_answer(hub, chat, runner, spool)
    damage(*spool.folder.iterdir())
    await hub.start()
    answer, notice = chat.texts()
    assert answer == "Done: plot" and "`chart.png`" in notice and "gone or damaged" in notice
    assert files_in(spool) == []


async def test_only_files_that_nothing_needs_are_deleted(hub, chat, runner, clock, spool):
    await hub.start()
    await chat.say("slow", files=[File("a", b"of a running turn")])
    spooled(spool, File("b", b"left by a crash"), "an earlier run")
    make_old(spool)
    spooled(spool, File("c", b"new"), "an instant turn's run")
    await clock.advance(60)
    assert files_in(spool) == [b"new", b"of a running turn"]

    await runner.last.finish()
    await clock.advance(60)
    assert files_in(spool) == [b"new"]


async def test_an_endless_answer_is_cut_before_it_is_stored(hub, chat, runner):
    await hub.start()
    runner.outcome = {"text": "word " * 500_000}
    await chat.say("talk")
    assert chat.last.file.size < 1_001_000 and b"left out" in chat.last.file.data


async def test_a_terminal_keeps_a_copy_for_its_person(spool, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    terminal, file = TerminalPlatform("c"), spooled(spool, CHART)
    await terminal.send(Place("terminal", "c"), Post("", file=file), "key")
    spool.discard(file)
    [copy] = tmp_path.glob("threadhand-*/chart.png")
    assert terminal.posts.get_nowait().text == f"Attached: `{copy}`"
    assert copy.read_bytes() == CHART.data
