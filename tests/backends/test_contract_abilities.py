"""On every backend, all of an agent's work is done and all of its answer arrives."""

import json
from dataclasses import replace

import pytest

from backends.types import Access, ToolState, ToolStatus
from tests.backends import rigs
from tests.backends.harness import DENY, EVERY, LIVE, Sleeper, on, stop
from tests.standins.model import Reply, follow
from tests.standins.script import INPUT_TOKENS

FINDINGS = "\n".join(f"{number}. Finding number {number}." for number in range(1, 21))
KEEP_NO_REFUSAL = ("claude", "codex", "anthropic", "openai", "openai_responses")


def with_subagents(cases):
    return [case for case in cases if rigs.rig(case[0]).delegate]


def delegate(agent, task):
    agent.model.reply = lambda request: agent.rig.delegate(request, task)


@on(with_subagents(LIVE))
async def test_a_subagents_calls_are_its_turns_and_the_last_answer_arrives(agent):
    path = agent.directory / "a.txt"
    command = f"touch {path}; echo found-$((6 * 7))"
    delegate(agent, f"RUN: {command}")
    await agent.turn("Look into it.", access=Access.ASK, decide=DENY)
    assert not path.exists()

    for record in (agent.asked, agent.events, agent.model.requests):
        record.clear()
    result = await agent.answer("Look into it.", access=Access.ASK)
    assert result.response_text.startswith("REPORT: ")
    assert "found-42" in result.response_text
    [call] = [call for call in agent.asked if call.command]
    assert call.command == command
    subagents = [state for state in agent.seen(ToolState) if state.starts_subagent]
    assert (subagents[0].status, subagents[-1].status) == (ToolStatus.RUNNING, ToolStatus.DONE)
    assert call.by_subagent == subagents[-1].detail != ""
    assert result.usage.prompt_tokens == INPUT_TOKENS * len(agent.model.requests)


@on(with_subagents(LIVE))
async def test_stopping_a_turn_stops_its_subagent(agent):
    session = (await agent.answer("PING-1")).session_id
    sleeper = Sleeper()
    delegate(agent, f"RUN: cd . && {sleeper.command}")  # Claude Code may refuse a bare `sleep`
    turn = agent.start("Look into it.", session)
    await sleeper.started(1, turn)
    await stop(turn)
    assert not sleeper.processes()
    agent.model.reply = None
    assert (await agent.answer("PING-2", session)).response_text == "ECHO-2"


@on(with_subagents([case for case in EVERY if case[1] == "oneshot"]))
async def test_a_one_shot_turn_waits_for_its_subagent(agent):
    delegate(agent, "RUN: echo found-$((6 * 7))")
    result = await agent.answer("Look into it.")
    assert result.response_text.startswith("REPORT: ")
    assert "found-42" in result.response_text


@on(EVERY)
async def test_findings_before_a_call_arrive_and_narration_does_not(agent):
    def reply(request):
        step = len(request.tool_results)
        if step == 2:
            return Reply("<think>Time to end.</think>\nSee the list above.")
        call = follow(replace(request, tool_results=[]), f"RUN: echo {step}").calls
        return Reply(FINDINGS if step else "Let me look.", call)

    agent.model.reply = reply
    result = await agent.answer("Review it.")
    assert result.response_text == f"{FINDINGS}\n\nSee the list above."


@on(EVERY)
async def test_a_request_that_the_server_will_not_take_is_reported_as_rejected(agent):
    error = {"message": "This image cannot be read.", "type": "invalid_request_error"}
    agent.model.reply = lambda request: Reply(status=400, error=error)
    result = await agent.turn("PING-1")
    assert (result.is_error, result.rejected) == (True, True), result.response_text


@on(LIVE)
async def test_a_session_is_compacted_in_place_where_that_is_offered(agent):
    if not agent.adapter.capabilities.compact:
        pytest.skip("it cannot compact")
    session = (await agent.answer("PING-1")).session_id
    agent.model.reply = lambda request: Reply("We played ping-pong once.")
    compacted = await agent.answer("", session, compact=True)
    assert compacted.session_id == session
    agent.model.reply = None
    result = await agent.answer("PING-2", session)
    assert result.response_text == "ECHO-2"
    assert "We played ping-pong once." in str(agent.model.requests[-1].body)
    assert result.context.tokens >= INPUT_TOKENS


@on([case for case in LIVE if case[0] in KEEP_NO_REFUSAL] + [("claude", "oneshot")])
@pytest.mark.parametrize("why", ["Not allowed.", "prompt is too long: 250000 tokens > 200000"])
async def test_a_refused_message_leaves_the_session_as_it_was(agent, why):
    def picky(request):
        if "poison" in json.dumps(request.body):
            return Reply(status=400, error={"type": "invalid_request_error", "message": why})
        return None

    agent.model.reply = picky
    session = (await agent.answer("PING-1")).session_id
    assert (await agent.turn("poison " * 100_000, session)).rejected
    assert (await agent.answer("PING-2", session)).response_text == "ECHO-2"
    assert agent.model.requests[-1].user_texts[0].endswith("PING-1")
