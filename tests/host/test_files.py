"""Files between the spool and an agent."""

import os
import tracemalloc

import pytest

from gateway.host.agent.attachments import OutgoingFiles, attach_files
from gateway.masking import Masker
from gateway.model.runner import File, Job
from gateway.spool import CHUNK_BYTES, Spool
from tests.files import files_in, in_memory, leave_free, spooled
from tests.host.scripted import Scripted, finish, sh, shell, spec

SECRET = "hunter2-hunter2-hunter2"


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "data")


@pytest.fixture
def attach(work, spool):
    outgoing = OutgoingFiles(spool, "run", Masker([SECRET]))
    return lambda answer, is_private=lambda _: False: attach_files(
        answer, work, is_private, outgoing
    )


async def test_a_file_is_copied_and_masked_with_little_of_it_in_memory(work, attach):
    before, after = b"." * (CHUNK_BYTES - 5), b"." * 8 * 2**20
    (work / "log").write_bytes(before + SECRET.encode() + after)
    tracemalloc.start()
    try:
        [file] = (await attach("ATTACH: log")).files
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    (work / "log").write_text("changed since")
    assert in_memory(file).data == before + b"[secret]" + after
    assert peak < 4 * 2**20


async def test_a_file_is_synced_before_the_answer_names_it(work, spool, attach, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    (work / "a").write_text("a")
    [file] = (await attach("ATTACH: a\nATTACH: a")).files
    assert {os.stat(file.path).st_ino, spool.folder.stat().st_ino} <= set(synced)
    assert files_in(spool) == [b"a"]


async def test_a_binary_file_with_a_secret_is_refused_and_leaves_no_copy(work, spool, attach):
    (work / "core").write_bytes(SECRET.encode() + b"." * 2 * CHUNK_BYTES + b"\0")
    assert "masking would corrupt it" in (await attach("ATTACH: core")).text
    assert files_in(spool) == []


async def test_a_folder_that_becomes_a_link_after_the_check_is_not_followed(work, spool, attach):
    name = os.path.basename(spooled(spool, File("theirs", b"theirs")).path)
    sh(work, f"mkdir out; touch out/{name}")

    def swap_folder(path):
        sh(work, f"mv out old; ln -s {spool.folder} out")
        return False

    answer = await attach(f"ATTACH: out/{name}", swap_folder)
    assert not answer.files and "was not attached" in answer.text


async def test_a_request_s_files_leave_the_spool_and_one_that_is_gone_is_named(host, spool):
    here, gone = (spooled(spool, File(name, b"text")) for name in ("here", "gone"))
    os.unlink(gone.path)
    outcome = await finish(await host(agent := Scripted("ok")), spec(files=(here, gone)))
    assert [each.path.read_text() for each in agent.requests[0].attachments] == ["text"]
    assert outcome.text == "ok" and "The agent did not get `gone`" in outcome.notices[0]
    assert files_in(spool) == []


async def test_with_little_room_an_answer_comes_without_its_file(host, spool, monkeypatch):
    runner = await host(Scripted(shell("echo a > a", "Done.\nATTACH: a")))
    leave_free(monkeypatch, 250)  # enough for a turn
    outcome = await finish(runner, spec())
    assert outcome.text.startswith("Done.\n`a` was not attached: the disk is nearly full")
    assert (outcome.is_error, outcome.files, files_in(spool)) == (False, (), [])


async def test_a_write_that_finds_the_disk_full_is_explained(work, spool, attach, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    (work / "a").write_text("a")
    assert "written in DATA_DIR (No space left on device)" in (await attach("ATTACH: a")).text
    assert files_in(spool) == []


async def test_a_long_patch_rests_in_the_spool_if_there_is_room(host, repo, spool, monkeypatch):
    sh(repo, "seq 2000 > numbers")
    runner = await host(Scripted())
    [file] = (await finish(runner, spec(job=Job.DIFF))).files
    assert file.path and in_memory(file).data.endswith(b"+2000\n")
    for free_mib in (250, 1):
        leave_free(monkeypatch, free_mib)
        outcome = await finish(runner, spec(job=Job.DIFF))
        assert "numbers" in outcome.text and "left out: the disk is nearly full" in outcome.text
    assert len(files_in(spool)) == 1
