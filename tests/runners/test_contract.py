"""What the hub may expect of any runner."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from backends.types import (
    Access,
    BackendEventResult,
    Decision,
    PermissionOption,
    Question,
    TextDelta,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)
from gateway.model.runner import AgentSession, File, Job, RunLost
from gateway.runners.local import LocalRunner
from gateway.runners.temporal.hub.runner import TemporalRunner
from gateway.runners.temporal.worker.worker import run_worker
from tests.files import in_memory
from tests.host.scripted import (
    ALLOW,
    DENY,
    Scripted,
    bash,
    finish,
    is_hanging,
    make_settings,
    outcome_of,
    sh,
    shell,
    spec,
    then_hang,
    until,
)
from tests.temporal import TemporalServer


@asynccontextmanager
async def local(settings, workspace, backends):
    runner = LocalRunner(settings, default_workspace=workspace, backends=backends)
    await runner.open()
    try:
        yield runner
    finally:
        await runner.close()


@asynccontextmanager
async def temporal(settings, workspace, backends):
    async with TemporalServer(workspace.parent / "temporal") as server:
        settings = settings.model_copy(
            update={"temporal_address": server.address, "shutdown_grace_seconds": 0}
        )
        host = LocalRunner(settings, default_workspace=workspace, backends=backends)
        runner = await TemporalRunner.create(settings)
        stop = asyncio.Event()
        worker = asyncio.create_task(run_worker(settings, host, stop))
        try:
            await runner.open()
            while not (await runner.hosts() or worker.done()):
                await asyncio.sleep(0.02)
            yield runner
        finally:
            stop.set()
            await worker
            await runner.close()


@pytest.fixture(params=[local, pytest.param(temporal, marks=pytest.mark.slow)])
async def runner_for(request, tmp_path):
    """Opens a runner whose agent follows the given steps, and works in `tmp_path / "work"`."""
    (tmp_path / "work").mkdir()
    async with AsyncExitStack() as stack:

        async def open_runner(*steps):
            agents = {"claude": Scripted(*steps)}
            opening = request.param(make_settings(tmp_path), tmp_path / "work", agents)
            return await stack.enter_async_context(opening)

        yield open_runner


async def test_a_turn_ends_in_one_outcome_with_its_session_and_charge(runner_for, tmp_path):
    usage = Usage(prompt_tokens=10, completion_tokens=2, cost_usd=0.5)
    runner = await runner_for(BackendEventResult("hello", "s1", usage=usage))
    outcome = await finish(runner, spec())
    assert (outcome.text, outcome.is_error, outcome.backend) == ("hello", False, "claude")
    assert outcome.session == AgentSession("claude", "s1")
    assert [charge.usage for charge in outcome.charges] == [usage]
    assert outcome.directory == str(tmp_path / "work")


async def test_starting_twice_runs_once(runner_for):
    runner, turn = await runner_for("first", "second"), spec()
    await runner.start(turn)
    assert (await finish(runner, turn)).text == "first"
    assert (await finish(runner, spec())).text == "second"


async def test_an_unknown_run_is_lost(runner_for):
    runner = await runner_for()
    await runner.cancel("unknown")
    await runner.answer("unknown", "1", ALLOW)
    with pytest.raises(RunLost):
        await anext(runner.watch("unknown"))


async def test_progress_shows_the_session_the_text_and_the_tools(runner_for):
    async def talk(request, on_event, authorize):
        await on_event(TextDelta("Looking "))
        await on_event(TextDelta("around"))

    runner, turn = await runner_for(then_hang(talk)), spec()
    await runner.start(turn)
    progress = await until(runner, turn, is_hanging)
    assert (progress.text, progress.session.id) == ("Looking around", "claude-1")


async def test_requests_wait_side_by_side_and_each_gets_its_own_answer(runner_for):
    async def ask(request, on_event, authorize):
        subjects = [bash("a", "touch a"), bash("b", "touch b"), Question("Which?", ("x", "y"))]
        a, b, which = await asyncio.gather(*map(authorize, subjects))
        return f"{a.allowed} {b.allowed} {which.text}"

    runner, turn = await runner_for(ask), spec(access=Access.ASK)
    await runner.start(turn)
    progress = await until(runner, turn, lambda p: len(p.requests) == 3)
    assert [record.verdict for record in progress.tools] == ["waiting", "waiting"]
    a, b, question = progress.requests
    await runner.answer(turn.run_id, b.id, DENY)
    await runner.answer(turn.run_id, b.id, ALLOW)  # the first answer stands
    await runner.answer(turn.run_id, question.id, Decision(PermissionOption.ALLOW, "y"))
    await runner.answer(turn.run_id, a.id, ALLOW)
    outcome = await outcome_of(runner, turn)
    assert outcome.text == "True False y"
    assert [(r.verdict, r.by) for r in outcome.tools] == [("allowed", "bob"), ("denied", "bob")]


async def test_allowing_for_the_conversation_covers_the_rest_of_the_run(runner_for):
    async def edit_twice(request, on_event, authorize):
        for name in "ab":
            await authorize(ToolState(id=name, name="Write", kind=ToolKind.EDIT, paths=(name,)))
        return "done"

    runner, always = await runner_for(edit_twice), PermissionOption.ALLOW_CONVERSATION
    outcome = await finish(runner, spec(access=Access.ASK), Decision(always, by="bob"))
    assert outcome.tools[0].by == "bob"
    assert outcome.tools[1].by.startswith("conversation grant")


async def test_cancel_withdraws_the_request_and_keeps_the_session(runner_for):
    async def ask(request, on_event, authorize):
        await authorize(bash("a", "touch a"))

    runner, turn = await runner_for(ask), spec(access=Access.ASK)
    await runner.start(turn)
    await until(runner, turn, lambda progress: progress.requests)
    await runner.cancel(turn.run_id)
    outcome = await outcome_of(runner, turn)
    assert (outcome.stopped, outcome.is_error, outcome.session.id) == (True, False, "claude-1")
    assert [(r.verdict, r.call.status) for r in outcome.tools] == [("denied", ToolStatus.FAILED)]
    assert len(outcome.charges) == 1


async def test_cancel_right_after_start_still_gives_an_outcome(runner_for):
    runner, turn = await runner_for(then_hang()), spec()
    await runner.start(turn)
    await runner.cancel(turn.run_id)
    assert (await outcome_of(runner, turn)).stopped


async def test_a_crash_is_an_error_and_the_next_turn_runs(runner_for):
    async def crash(request, on_event, authorize):
        raise ValueError("boom")

    runner = await runner_for(crash, "fine")
    outcome = await finish(runner, spec())
    assert outcome.is_error and "boom" in outcome.text
    assert (await finish(runner, spec())).text == "fine"


async def test_files_travel_both_ways(runner_for):
    async def copy(request, on_event, authorize):
        (request.directory / "out.png").write_bytes(request.attachments[0].path.read_bytes())
        return "Here.\nATTACH: out.png"

    image = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    outcome = await finish(await runner_for(copy), spec(files=(File("in.png", image),)))
    assert outcome.text == "Here."
    assert [in_memory(file) for file in outcome.files] == [File("out.png", image, "image/png")]


async def test_diff_and_undo(runner_for, tmp_path):
    sh(tmp_path / "work", "git init -q; git commit -q --allow-empty -m first")
    runner = await runner_for(shell("echo new > a.txt"))
    assert (await finish(runner, spec())).changed == ("a.txt",)
    assert "+new" in (await finish(runner, spec(job=Job.DIFF))).text
    await finish(runner, spec(job=Job.UNDO))
    assert not (tmp_path / "work/a.txt").exists()


async def test_hosts_name_their_backends(runner_for):
    runner = await runner_for()
    [host] = await runner.hosts()
    assert host.backends == ("claude",)
    assert runner.slots == host.slots >= 1
