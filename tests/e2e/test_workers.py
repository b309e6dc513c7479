"""A hub and its workers, each a process with folders of its own, on a real Temporal server."""

import json
import random

import psutil
import pytest

from tests.e2e.harness import Site, alive
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow

MOVE = "Move to another worker"


@pytest.fixture
async def temporal(tmp_path):
    async with TemporalServer(tmp_path / "temporal") as server:
        yield server


@pytest.fixture
async def hub(temporal, site):
    """It has the chat tokens, and neither a model's address nor a workspace."""
    del site.env["WORKSPACE_DIR"]
    site.env |= {"TEMPORAL_ADDRESS": temporal.address, "AGENT_BACKEND": "openai"}
    return site


@pytest.fixture
async def new_worker(temporal, tmp_path, model):
    workers = []

    def create(name):
        workers.append(worker := Site(tmp_path / name, model=model))
        return worker.use("openai", TEMPORAL_ADDRESS=temporal.address, WORKER_NAME=name)

    yield create
    for worker in workers:
        await worker.close()
        assert "Traceback" not in (log := worker.log.read_text()), log


async def showing(hub, words):
    return (await hub.until(lambda: [p for p in hub.chat.posts() if words in p.text]))[-1]


async def test_every_feature_crosses_to_a_worker(hub, new_worker, chat):
    await hub.start()
    await chat.say("PING-1")
    await showing(hub, "Waiting for a worker")
    worker = new_worker("one")
    worker.make_repository({"README": "hello\n", ".claude/commands/greet.md": "Greet."})
    await worker.launch("worker")
    await hub.post("ECHO-1")
    (listed,) = json.loads((await hub.cli("status", "--json")).out)["workers"]
    assert (listed["name"], listed["backends"]) == ("one", ["openai"])

    # An approval outlives the hub.
    await chat.say("WRITE: a.txt")
    card = await hub.card()
    await hub.kill()
    await hub.start()
    await chat.click(card, "Allow")
    await hub.post("DONE")
    assert (worker.workspace / "a.txt").read_text() == "written\n"
    assert not hub.events("turn interrupted")
    assert len(hub.posts("May the agent")) == 1

    await hub.ask("!skills", "`greet`: Greet.")
    await hub.ask("!skill wave", "no such skill")
    await hub.ask("!status", "% full")
    await hub.ask("!compact", "Compacted")

    await hub.ask("!diff", "+written")
    await chat.say("!undo")
    await hub.until(lambda: not (worker.workspace / "a.txt").exists())
    await hub.idle()

    # Larger than Temporal takes in one payload, in both directions.
    data = random.Random(0).randbytes(5 << 20)
    await hub.ask("PING-2", "ECHO-2", files=[("in.bin", data, "application/octet-stream")])
    (upload,) = worker.data.rglob("*in.bin")
    (worker.workspace / "out.bin").write_bytes(upload.read_bytes())
    await chat.say("SAY: ATTACH: out.bin")
    await hub.until(lambda: any(post.files.get("out.bin") == data for post in chat.posts()))

    await chat.say("RUN: sleep 600; touch woke")
    await chat.click(await hub.card(), "Allow")
    sleeper, *_ = await hub.until(lambda: [p for p in worker.children() if is_sleep(p)])
    await hub.ask("!stop", "Stopped by alice")
    assert not alive(sleeper)
    await worker.stop()


def is_sleep(process):
    try:
        return process.name() == "sleep"
    except psutil.Error:
        return False


async def test_a_dead_worker_is_told_and_its_conversation_moves(hub, new_worker, chat, model):
    first, second = new_worker("one"), new_worker("two")
    await first.launch("worker")
    await hub.start()
    await hub.ask("PING-1", "ECHO-1")
    await second.launch("worker")
    await chat.say("HOLD: long")
    await model.held("long")
    await first.kill()
    await hub.post("Worker one stopped responding")

    model.release("long")
    await chat.click(await hub.card(MOVE), MOVE)
    await hub.post("stay behind")
    await hub.post("held long")
    await hub.idle()
    assert len(hub.posts("held long")) == 1
    assert "PING-1" in (await hub.ask("RECALL", "SEEN")).text
    await hub.ask("!status", "**Worker:** `two`")


async def test_a_contracted_task_is_steered_shipped_and_moved_with_its_branch(
    hub, new_worker, chat, model
):
    first, second = new_worker("one"), new_worker("two")
    remote = first.make_repository({"README": "hello\n"})
    second.git("clone", str(remote), ".")
    await first.launch("worker")
    await hub.start(AGENT_ACCESS="full", FORBIDDEN_GLOBS="README")
    task = await chat.say("!task HOLD: wrong")
    here = {"thread": task.id, "mention": False}
    await model.held("wrong")
    await chat.say("!steer RUN: echo shipped > a.txt", **here)
    assert "a.txt | 1 +" in (await hub.post("DONE")).text
    model.reply = lambda request: "RUN: echo changed > README"
    reverted = await hub.ask("break the contract", "Unresolved", **here)
    assert "does not allow changing them: `README`" in reverted.text
    model.reply = None
    await chat.say("!pr", **here)
    await chat.click(await hub.card(), "Allow", user=chat.bob)
    await hub.idle()
    ((branch,),) = hub.sql("SELECT forge_branch FROM conversations")
    assert first.git("diff", "--name-only", "main", branch, cwd=remote) == "a.txt"
    audit = (await hub.cli("audit")).out
    assert "echo shipped" in audit and f"bob ({chat.bob})" in audit
    assert "alice" in (await hub.cli("usage")).out

    await first.stop()
    await second.launch("worker")
    await chat.say("READ: a.txt", **here)
    await chat.click(await hub.card(MOVE), MOVE)
    await hub.post("stay behind")
    await hub.idle()
    assert "shipped" in model.requests[-1].tool_results[0]


async def test_turns_outlast_restarts_of_temporal_and_of_their_worker(
    hub, new_worker, temporal, chat, model
):
    worker = new_worker("one")
    await worker.launch("worker")
    await hub.start()
    await chat.say("HOLD: first")
    await model.held("first")
    await temporal.kill()
    await chat.say("PING-1", channel=chat.other_channel)
    await hub.until(lambda: sum("Temporal" in post.text for post in chat.posts()) == 2)
    model.release("first")
    await temporal.start()
    await hub.post("held first")
    await hub.post("ECHO-1")
    assert not hub.events("turn interrupted")

    await chat.say("HOLD: second")
    await model.held("second")
    await worker.stop()
    await hub.post("Worker one was shut down")
    model.release("second")
    await worker.launch("worker")
    await hub.post("held second")
    await hub.idle()
    assert [len(hub.posts(text)) for text in ("held first", "ECHO-1", "held second")] == [1, 1, 1]


async def test_a_turn_is_parked_on_its_worker_and_runs_its_command_once(hub, new_worker, chat):
    worker = new_worker("one")
    worker.env["MAX_CONCURRENT_TURNS"] = "1"
    await worker.launch("worker")
    await hub.start(SESSION_SCOPE="thread")
    for name in ("first", "second"):
        await chat.say(f"RUN: echo x >> {name}")
    await hub.until(lambda: hub.events("turn parked"))
    await hub.until(lambda: len(hub.posts("May the agent")) == 2)

    for card in hub.posts("May the agent"):
        await chat.click(card, "Allow")
    await hub.until(lambda: len(hub.posts("DONE")) == 2)
    await hub.idle()
    assert [(worker.workspace / name).read_text() for name in ("first", "second")] == ["x\n"] * 2
    assert len(hub.events("turn started")) == 3


async def test_a_turn_that_waits_for_a_directory_lends_its_slot_and_gets_it_back(
    hub, new_worker, chat
):
    worker = new_worker("one")
    worker.env["MAX_CONCURRENT_TURNS"] = "1"
    worker.make_repository({"README": "hello\n"})
    await worker.launch("worker")
    # A turn under a contract has its directory to itself.
    await hub.start(SESSION_SCOPE="thread", WORKTREES="off", FORBIDDEN_GLOBS="README")
    await chat.say("WRITE: a.txt")
    card = await hub.card()
    await chat.say("SAY: I will wait for write access.")  # or it would be answered read-only
    await showing(hub, "Waiting for another turn in this directory")

    await chat.click(card, "Allow")
    await hub.post("DONE")
    await hub.until(lambda: len(hub.replies()) == 2)
