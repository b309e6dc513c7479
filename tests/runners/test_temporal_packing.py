"""Files between a hub's spool and a worker's, with Temporal's parts kept in a dictionary."""

import json
import os
import random
import tracemalloc
import zlib
from dataclasses import replace

import pytest

from gateway.model.runner import File, Outcome, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.packing import Packer
from gateway.spool import Spool
from tests.files import files_in, in_memory, leave_free, spooled

SPEC = {"run_id": "r", "turn_id": "t", "conversation": "c", "backend": "b"}


class Parts:
    """On disk, so that they do not count as memory."""

    def __init__(self, folder):
        self.folder = folder
        self.reads_until_outage = -1

    async def store_part(self, name, part):
        assert len(part) <= 2**20
        (self.folder / name.replace("/", "-")).write_bytes(part)

    async def read_part(self, name):
        if self.reads_until_outage == 0:
            raise Unreachable
        self.reads_until_outage -= 1
        return (self.folder / name.replace("/", "-")).read_bytes()


class Side:
    def __init__(self, parts, data_dir):
        self.spool = Spool(data_dir)
        packer = Packer(parts, "test", self.spool)
        self.pack, self.unpack = packer.pack, packer.unpack

    def file(self, name, data):
        return spooled(self.spool, File(name, data))


@pytest.fixture
def parts(tmp_path):
    return Parts(tmp_path)


@pytest.fixture
def hub(parts, tmp_path):
    return Side(parts, tmp_path / "hub")


@pytest.fixture
def worker(parts, tmp_path):
    return Side(parts, tmp_path / "worker")


def released_form(message, contents=b""):
    head = zlib.compress(json.dumps(message).encode())
    return b"=" + len(head).to_bytes(4) + head + contents


def report(*files):
    return wire.RunReport(outcome=Outcome(text="Here.", files=files))


@pytest.mark.parametrize("sizes", [(), (0,), (3, 0, 5), (300_000,), (2**20, 7, 2**21 + 1)])
async def test_files_cross_from_spool_to_spool(hub, worker, sizes):
    files = [File(f"{size}.bin", random.Random(size).randbytes(size)) for size in sizes]
    sent = RunSpec(**SPEC, files=tuple(spooled(hub.spool, file) for file in files))
    spec = await worker.unpack(RunSpec, await hub.pack(sent))
    assert [in_memory(file) for file in spec.files] == files
    assert files_in(hub.spool) == files_in(worker.spool)  # the hub may have to send them again

    back = await hub.unpack(wire.RunReport, await worker.pack(report(*spec.files)), "r")
    assert [in_memory(file) for file in back.outcome.files] == files
    assert files_in(worker.spool) == []


async def test_little_of_the_files_is_in_memory_at_once(hub, worker):
    spec = RunSpec(**SPEC, files=tuple(hub.file("a", bytes(12 * 2**20)) for _ in range(2)))
    await worker.unpack(RunSpec, await hub.pack(replace(spec, files=())))  # builds the validator
    tracemalloc.start()
    try:
        await worker.unpack(RunSpec, await hub.pack(spec))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * 2**20


async def test_the_released_form_is_read_and_written(hub, worker):
    listed = [{"name": "a", "data": {"$bytes": 2}, "media_type": "text/plain"}]
    spec = await worker.unpack(RunSpec, released_form({**SPEC, "files": listed}, b"hi"))
    assert in_memory(spec.files[0]) == File("a", b"hi", "text/plain")

    packed = await worker.pack(spec)
    assert packed.endswith(b"hi")
    assert json.loads(zlib.decompress(packed[5:-2]))["files"] == listed


async def test_a_path_from_the_wire_is_never_used(hub, tmp_path):
    (private := tmp_path / "private").write_text("secret")
    file = {"name": "a", "path": str(private), "size_on_disk": 6}
    with pytest.raises(wire.WireError, match="`files`"):
        await hub.unpack(wire.RunReport, released_form({"outcome": {"text": "", "files": [file]}}))

    file["data"] = {"$bytes": 2}
    packed = released_form({**SPEC, "run_id": "../..", "files": [file]}, b"hi")
    [received] = (await hub.unpack(RunSpec, packed)).files
    assert in_memory(received).data == b"hi" and files_in(hub.spool) == [b"hi"]


async def test_a_message_that_ends_early_leaves_no_file(worker):
    listed = [{"name": "a", "data": {"$bytes": 2}}, {"name": "b", "data": {"$bytes": 9}}]
    with pytest.raises(wire.WireError, match="the format"):
        await worker.unpack(RunSpec, released_form({**SPEC, "files": listed}, b"hi there"))
    assert files_in(worker.spool) == []


async def test_an_outage_on_the_way_leaves_no_file(hub, worker, parts):
    packed = await worker.pack(report(worker.file("a", b"a"), worker.file("b", bytes(2**21))))
    parts.reads_until_outage = 1
    with pytest.raises(Unreachable):
        await hub.unpack(wire.RunReport, packed, "r")
    assert files_in(hub.spool) == []


async def test_an_answer_arrives_without_a_file_that_is_gone(hub, worker):
    gone, kept = worker.file("gone", b"a"), worker.file("kept", b"b")
    os.unlink(gone.path)
    outcome = (await hub.unpack(wire.RunReport, await worker.pack(report(gone, kept)))).outcome
    assert outcome.text.startswith("Here.\n\n`gone` was not attached: its copy in DATA_DIR is gone")
    assert [in_memory(file) for file in outcome.files] == [File("kept", b"b")]


async def test_a_full_disk_costs_an_answer_its_files_and_refuses_a_request(
    hub, worker, monkeypatch
):
    answer = await worker.pack(report(worker.file("a", bytes(2**21)), worker.file("b", b"b")))
    request = await hub.pack(RunSpec(**SPEC, files=(File("c", b"c"),)))
    leave_free(monkeypatch, 1)

    outcome = (await hub.unpack(wire.RunReport, answer, "r")).outcome
    assert outcome.text.count("was not attached: the disk is nearly full") == 2
    assert (outcome.files, files_in(hub.spool)) == ((), [])
    with pytest.raises(wire.WireError, match="`c` did not reach the worker: the disk is nearly"):
        await worker.unpack(RunSpec, request)
