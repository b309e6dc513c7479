"""The sub-agents of the real Codex belong to the turn that started them."""

import asyncio
from contextlib import suppress

import psutil
import pytest

from backends.types import Access, ErrorKind, Spent, TextDelta, ToolState, ToolStatus
from tests.backends.harness import ALLOW, Sleeper, children, stop, until
from tests.standins.codex import from_subagent, reports
from tests.standins.model import Call, Reply
from tests.standins.script import INPUT_TOKENS

pytestmark = pytest.mark.slow

LATER = "I will report back."


def without_waiting(agent, task):
    """The main model ends its turn as soon as it has delegated."""

    def reply(request):
        step = agent.rig.delegate(request, task)
        waits = isinstance(step, Reply) and any("wait_agent" in call.name for call in step.calls)
        return Reply(LATER) if waits else step

    agent.model.reply = reply


def has_said(agent, text):
    return text in "".join(delta.text for delta in agent.seen(TextDelta))


def spawn(name, task):
    return Call("collaboration.spawn_agent", {"task_name": name, "message": task})


@pytest.mark.parametrize("name", ["codex", "codex_older"])
async def test_the_main_model_is_woken_for_a_subagent_that_outlasts_it(harness, name):
    codex = harness(name)
    without_waiting(codex, "RUN: echo found-$((6 * 7))")

    async def once_the_main_model_is_done(call):
        await until(lambda: has_said(codex, LATER))
        return ALLOW

    result = await codex.answer("Look.", access=Access.ASK, decide=once_the_main_model_is_done)
    assert result.response_text.startswith("REPORT: ")
    assert result.response_text.count("found-42") == 1
    assert result.usage.prompt_tokens == INPUT_TOKENS * len(codex.model.requests)


async def test_a_result_that_comes_during_the_main_models_last_step_is_not_lost(harness):
    codex = harness("codex")

    def has_ended():
        states = codex.seen(ToolState)
        return any(each.starts_subagent and each.status is ToolStatus.DONE for each in states)

    async def reply(request):
        if from_subagent(request):
            await codex.model.held("main")
            return Reply("found-42")
        if received := reports(request):
            return Reply(f"REPORT: {received[-1]}")
        if request.tool_results:
            return Reply(["I will ", "report back."], hold="main")
        return Reply(calls=[spawn("look", "Look.")])

    codex.model.reply = reply
    turn = codex.start("Look.")
    await until(has_ended, turn)
    codex.model.release("main")
    assert (await turn).response_text == "REPORT: found-42"


async def test_subagents_of_subagents_ask_and_are_counted(harness):
    codex = harness("codex")
    wait = Call("collaboration.wait_agent", {"timeout_ms": 300_000})

    def reply(request):
        if "RUN:" in request.prompt:
            return None
        if received := reports(request):
            return Reply(f"REPORT: {received[-1]}")
        if request.tool_results:
            return Reply(calls=[wait])
        if from_subagent(request):
            return Reply(calls=[spawn("inner_search", "RUN: echo found-$((6 * 7))")])
        return Reply(calls=[spawn("outer_search", "Pass it on.")])

    codex.model.reply = reply
    result = await codex.answer("Look.", access=Access.ASK)
    assert "found-42" in result.response_text
    assert [call.by_subagent for call in codex.asked] == ["inner search"]
    latest = {each.detail: each.status for each in codex.seen(ToolState) if each.starts_subagent}
    assert latest == {"outer search": ToolStatus.DONE, "inner search": ToolStatus.DONE}
    assert result.usage.prompt_tokens == INPUT_TOKENS * len(codex.model.requests)


async def test_an_earlier_turns_subagent_can_be_given_more_work(harness):
    codex = harness("codex")
    codex.model.reply = lambda request: codex.rig.delegate(request, "SAY: ready")
    session = (await codex.answer("Look.", access=Access.ASK)).session_id
    more = {"target": "look_1", "message": "RUN: echo found-$((6 * 7))"}

    def reply(request):
        if from_subagent(request):
            return None
        if not request.tool_results:
            return Reply(calls=[Call("collaboration.followup_task", more)])
        return codex.rig.delegate(request, "")

    codex.model.reply = reply
    codex.model.requests.clear()
    result = await codex.answer("Look again.", session, access=Access.ASK)
    assert "found-42" in result.response_text
    assert [call.by_subagent for call in codex.asked] == ["look 1"]
    assert result.usage.prompt_tokens == INPUT_TOKENS * len(codex.model.requests)


async def test_a_subagent_that_fails_is_shown_so_and_the_turn_goes_on(harness):
    codex = harness("codex")
    without_waiting(codex, "FAIL: 401")
    result = await codex.answer("Look.")
    assert "401" in result.response_text
    assert codex.seen(ToolState)[-1].status is ToolStatus.FAILED


@pytest.mark.parametrize("ending", ["stop", "time limit"])
async def test_a_subagent_that_works_alone_ends_with_its_turn(harness, monkeypatch, ending):
    codex, sleeper = harness("codex"), Sleeper()
    codex.create(timeout_ms=199_000)
    without_waiting(codex, f"RUN: {sleeper.detached}; {sleeper.command}")
    turn = codex.start("Look.")
    await sleeper.started(2, turn)
    await until(lambda: has_said(codex, LATER), turn)
    if ending == "stop":
        await stop(turn)
    else:
        loop = asyncio.get_running_loop()
        clock = loop.time
        monkeypatch.setattr(loop, "time", lambda: clock() + 199)
        assert (await turn).error_kind is ErrorKind.TIMEOUT
    assert not sleeper.processes()
    assert codex.seen(Spent)[-1].usage.prompt_tokens == INPUT_TOKENS * len(codex.model.requests)

    codex.model.reply = None
    assert (await codex.answer("PING-2", codex.session_id)).response_text == "ECHO-2"


async def test_a_turn_is_run_again_after_codex_was_killed_under_its_subagent(harness):
    codex = harness("codex")
    codex.model.reply = lambda request: codex.rig.delegate(request, "RUN: echo found-$((6 * 7))")

    async def never(call):
        await asyncio.Event().wait()

    before = set(children())
    turn = codex.start("Look.", access=Access.ASK, decide=never)
    await until(lambda: codex.asked, turn)
    for process in set(children()) - before:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert (await turn).is_error

    codex.create()
    result = await codex.answer("Look.", codex.session_id, access=Access.ASK)
    assert result.response_text.count("found-42") == 1


async def test_one_shot_counts_a_subagents_tokens(harness):
    codex = harness("codex", "oneshot")
    codex.model.reply = lambda request: codex.rig.delegate(request, "RUN: true")
    session = None
    for _ in range(2):
        codex.model.requests.clear()
        result = await codex.answer("Look.", session)
        session = result.session_id
        assert result.usage.prompt_tokens == INPUT_TOKENS * len(codex.model.requests)
    assert any(state.starts_subagent for state in codex.seen(ToolState))


async def test_one_shot_says_when_a_subagent_was_left_unfinished(harness):
    codex = harness("codex", "oneshot")

    async def reply(request):
        if from_subagent(request):
            return "HOLD: child"
        if not request.tool_results:
            return Reply(calls=[spawn("look", "Look.")])
        await codex.model.held("child")
        return Reply(LATER)

    codex.model.reply = reply
    result = await codex.answer("Look.")
    assert "`look` was stopped before it had finished" in result.response_text
