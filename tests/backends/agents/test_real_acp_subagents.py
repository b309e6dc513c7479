"""Beyond the contract: the sub-agents of the real ACP agents."""

import json

import pytest

from backends.types import Access, ToolState, ToolStatus
from tests.backends.harness import DENY, on, plant, until
from tests.standins.model import Call, Reply

pytestmark = pytest.mark.slow


def delegate(agent, task):
    """OpenCode has one kind of sub-agent that only reads."""

    def reply(request):
        answer = agent.rig.delegate(request, task)
        if agent.name == "opencode" and answer and answer.calls:
            answer.calls[0].arguments["subagent_type"] = "explore"
        return answer

    agent.model.reply = reply


@on(
    [
        ("acp", "live"),
        ("copilot", "live"),
        ("copilot", "oneshot"),
        ("gemini", "oneshot"),
        ("opencode", "live"),
        ("opencode", "oneshot"),
    ]
)
async def test_under_read_only_a_subagent_reads_and_does_no_more(agent):
    work = agent.directory
    plant(work, {"notes.txt": "the cake", ".agents/rules/a.md": "Use tabs."})
    delegate(agent, f"READ: {work}/notes.txt")
    result = await agent.answer("Look into it.", access=Access.READ_ONLY)
    assert result.response_text.startswith("REPORT: ")
    assert "the cake" in result.response_text
    assert result.usage.prompt_tokens == 100 * len(agent.model.requests)
    assert all("Use tabs." in str(request.body) for request in agent.model.requests)

    delegate(agent, f"RUN: touch {work}/ran")
    await agent.turn("Look into it.", access=Access.READ_ONLY)
    assert not (work / "ran").exists()


@on([("acp", "live"), ("copilot", "live")])
async def test_a_subagent_that_ends_before_the_first_answer_is_still_reported(agent):
    def ended():
        states = agent.seen(ToolState)
        return any(each.starts_subagent and each.status is ToolStatus.DONE for each in states)

    async def reply(request):
        answer = agent.rig.delegate(request, "SAY: found-42")
        if answer is None:
            await until(lambda: waiting)
        elif answer.text == "I will report back.":
            waiting.append(request)
            await until(ended)
        return answer

    waiting = []
    agent.model.reply = reply
    result = await agent.answer("Look into it.", access=Access.ASK)
    assert result.response_text.startswith("REPORT: ")
    assert "found-42" in result.response_text


@on([("gemini", "live")])
async def test_gemini_has_subagents_only_where_it_need_not_ask(agent):
    await agent.answer("PING-1", access=Access.ASK)
    assert "invoke_agent" not in agent.model.requests[-1].tools

    agent.create(permission_mode="yolo")
    delegate(agent, "RUN: echo found-$((6 * 7))")
    assert "found-42" in (await agent.answer("Look into it.")).response_text
    states = [state.status for state in agent.seen(ToolState) if state.starts_subagent]
    assert states == [ToolStatus.RUNNING, ToolStatus.DONE]


@on([("copilot", "live")])
async def test_a_subagents_words_stay_out_while_both_write_at_once(agent):
    words = ["the ", "cake ", "and "] * 100

    def reply(request):
        answer = agent.rig.delegate(request, "Go on.")
        if answer is None:
            return Reply(["the ", "pie "] * 150, delay=0.002)
        return Reply(words, delay=0.002) if answer.text == "I will report back." else answer

    agent.model.reply = reply
    result = await agent.answer("Look into it.")
    assert result.response_text.partition("\n\nREPORT: ")[0] == "".join(words).strip()


@on([("opencode", "live")])
async def test_opencodes_task_reads_no_file_and_takes_over_no_conversation(agent):
    plant(agent.directory, {"secret.txt": "the cake"})
    other = (await agent.answer("SAY: the pie", access=Access.ASK)).session_id
    task = {"description": "Go", "prompt": "See @secret.txt", "subagent_type": "general"}
    await agent.answer(f"TOOL: task {json.dumps(task | {'task_id': other})}", access=Access.ASK)
    subagents = agent.model.requests[-2]
    assert subagents.prompt.startswith("See ")
    assert "the cake" not in str(subagents.body)
    assert "the pie" not in str(subagents.body)


@on([("opencode", "live")])
async def test_opencodes_subagent_is_not_left_waiting_on_its_own_rules(agent):
    """They ask about a file outside the workspace."""
    agent.create(permission_mode="build")
    plant(agent.home, {"notes.txt": "the cake"})
    delegate(agent, f"READ: {agent.home}/notes.txt")
    assert "the cake" in (await agent.answer("Look into it.")).response_text


@on([("acp", "live")])
async def test_a_subagent_that_would_make_a_worktree_is_no_harmless_call(agent):
    task = {"description": "Go", "prompt": "Go", "isolation": "worktree"}
    agent.model.reply = lambda request: Reply(
        "Done.", [] if request.tool_results else [Call("Agent", task)]
    )
    await agent.answer("Look into it.", access=Access.ASK, decide=DENY)
    assert [(call.kind, call.starts_subagent) for call in agent.asked] == [("other", False)]
