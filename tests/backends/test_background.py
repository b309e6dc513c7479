"""Commands that the real CLIs leave running, as their adapters follow them."""

import json

import pytest

from backends.background import TaskState
from backends.cli.live import task_list
from backends.types import Access
from tests.backends.harness import Sleeper, children, stop, until
from tests.backends.leaving import leave
from tests.standins.model import Call, Reply

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("name", ["claude", "codex"])

WAITS = "until [ -e go ]; do sleep 0.05; done; echo all-done; exit 3"


@pytest.fixture
def following(harness):
    def make(name, **options):
        agent = harness(name)
        agent.create(follows_tasks=True, **options)
        return agent

    return make


async def finished(agent):
    """The only task, once it is no longer running."""
    await until(lambda: agent.adapter.background_tasks()[0].state is not TaskState.RUNNING)
    (task,) = agent.adapter.background_tasks()
    return task


def let_it_end(agent):
    (agent.directory / "go").touch()


def notifications(request):
    return json.dumps(request.body["messages"]).count("<task-notification>")


@on_both
async def test_its_process_is_kept_until_it_ends_and_no_model_is_woken(following, name):
    agent = following(name, idle_seconds=0.1, max_warm=0)
    first = await agent.answer(leave(name, WAITS))
    await agent.answer("PING-1")  # another session's, which is not kept
    (task,) = agent.adapter.background_tasks()
    assert (task.session_id, task.command) == (first.session_id, WAITS)
    requests = len(agent.model.requests)

    let_it_end(agent)
    task = await finished(agent)
    assert (task.state, task.ending) == (TaskState.ENDED, "ended with exit code 3")
    assert "all-done" in task.output
    await until(lambda: not children())
    assert (await agent.answer("PING-2", first.session_id)).response_text == "ECHO-2"
    assert len(agent.model.requests) == requests + 1


@on_both
async def test_dropping_one_ends_it_and_no_other(following, name):
    agent, dropped, kept = following(name), Sleeper(), Sleeper()
    session_id = (await agent.answer(leave(name, dropped.command))).session_id
    await agent.answer(leave(name, kept.command), session_id)
    await dropped.started()
    first, second = agent.adapter.background_tasks()
    await agent.adapter.drop_tasks([first.key])
    await until(lambda: not dropped.processes())
    assert (await agent.answer("PING-1", session_id)).response_text == "ECHO-1"
    assert kept.processes() and agent.adapter.background_tasks() == [second]


@on_both
async def test_stopping_a_later_call_cuts_it_short(following, name):
    agent, sleeper = following(name), Sleeper()
    session_id = (await agent.answer(leave(name, sleeper.command))).session_id
    later = agent.start("HOLD: later", session_id)
    await agent.model.held("later")
    await stop(later)
    assert "later turn was stopped" in (await finished(agent)).ending
    await until(lambda: not sleeper.processes())


async def test_the_time_limit_cuts_it_short(following, monkeypatch):
    monkeypatch.setattr(task_list, "MAX_TASK_SECONDS", 0.5)
    claude, sleeper = following("claude"), Sleeper()
    await claude.answer(leave("claude", sleeper.command))
    assert "which is the limit" in (await finished(claude)).ending
    await until(lambda: not sleeper.processes())


async def test_other_access_or_a_crash_cuts_it_short(following):
    claude, sleeper = following("claude"), Sleeper()
    session_id = (await claude.answer(leave("claude", sleeper.command))).session_id
    await claude.answer(leave("claude", sleeper.command), session_id, access=Access.ASK)
    replaced, _ = claude.adapter.background_tasks()
    assert "another model, access" in replaced.ending
    await claude.adapter.drop_tasks([replaced.key])

    (process,) = [each for each in children() if "--resume" in each.cmdline()]
    process.kill()
    assert "process ended" in (await finished(claude)).ending
    await until(lambda: not sleeper.processes())
    assert (await claude.answer("PING-1", session_id)).response_text == "ECHO-1"


async def test_claude_hears_of_an_end_during_a_call(following):
    claude = following("claude")
    session_id = (await claude.answer(leave("claude", WAITS))).session_id
    await claude.answer("RUN: touch go; python3 -c 'import time; time.sleep(1)'", session_id)
    assert notifications(claude.model.requests[-1]) == 1
    assert (await finished(claude)).state is TaskState.HEARD


async def test_an_end_during_claudes_last_words_is_not_heard(following):
    claude, sleeper = following("claude"), Sleeper()
    session_id = (await claude.answer(leave("claude", sleeper.command))).session_id
    await sleeper.started()
    later = claude.start("HOLD: later", session_id)
    await claude.model.held("later")
    (sleep,) = sleeper.processes()
    shell = sleep.parent()
    sleep.terminate()
    await until(lambda: not shell.is_running(), later)
    claude.model.release("later")

    assert (await later).response_text == "held later"
    assert (await finished(claude)).state is TaskState.ENDED
    assert (await claude.answer("PING-1", session_id)).response_text == "ECHO-1"
    assert not any(map(notifications, claude.model.requests))


async def test_compacting_passes_the_hook_and_leaves_it_running(following):
    claude = following("claude")
    session_id = (await claude.answer(leave("claude", WAITS))).session_id
    requests = len(claude.model.requests)
    await claude.answer("", session_id, compact=True)
    assert len(claude.model.requests) > requests
    let_it_end(claude)
    assert (await finished(claude)).state is TaskState.ENDED


async def test_a_shell_that_claude_stops_itself_needs_no_follow_up(following):
    claude = following("claude")
    session_id = (await claude.answer(leave("claude", WAITS))).session_id
    (task,) = claude.adapter.background_tasks()
    await claude.answer("TOOL: TaskStop " + json.dumps({"task_id": task.id}), session_id)
    assert (await finished(claude)).state is TaskState.HEARD


@pytest.mark.parametrize(
    "call",
    [
        Call("Bash", {"command": WAITS, "timeout": 3_500}),  # by then it is a task of Claude's
        Call("Monitor", {"command": WAITS, "description": "Watch", "timeout_ms": 60_000}),
    ],
    ids=["moved by its time limit", "monitor"],
)
async def test_claudes_other_ways_into_the_background(following, call):
    claude = following("claude")
    claude.model.reply = lambda request: "SAY: Ok" if request.tool_results else Reply(calls=[call])
    await claude.answer("Go.")
    let_it_end(claude)
    task = await finished(claude)
    assert (task.state, task.command) == (TaskState.ENDED, WAITS) and "all-done" in task.output
    assert len(claude.model.requests) == 2


async def test_a_subagent_wakes_claude_in_its_call_and_is_not_woken_after_it(following):
    claude = following("claude")
    claude.model.reply = lambda request: claude.rig.delegate(request, leave("claude", WAITS))
    assert (await claude.answer("Start it.")).response_text.startswith("REPORT: ")
    requests = len(claude.model.requests)
    let_it_end(claude)
    assert (await finished(claude)).state is TaskState.ENDED
    claude.model.reply = None
    assert (await claude.answer("PING-1", claude.session_id)).response_text == "ECHO-1"
    assert len(claude.model.requests) == requests + 1
