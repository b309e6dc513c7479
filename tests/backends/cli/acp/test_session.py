"""The ACP session against a scripted agent, for what real ones cannot be made to do."""

import asyncio
import json
import shlex
import sys

import pytest

from backends import BackendAdapterConfig, create_backend
from backends.types import (
    Access,
    BackendError,
    Decision,
    ErrorKind,
    PermissionOption,
    Question,
    TextDelta,
    ToolState,
    ToolStatus,
)
from tests.backends.harness import ALLOW, DENY, plant, stop, until
from tests.standins import acp_agent, mcp_form

EXPIRED = Decision(PermissionOption.DENY, "Nobody answered in time.")
REMEMBER = Decision(PermissionOption.ALLOW_CONVERSATION)


@pytest.fixture
def agent(harness):
    agent = harness("acp", scripted=True)
    agent.create(acp_command=acp_agent.COMMAND)
    return agent


def restart(agent, *flags, **options):
    agent.create(acp_command=f"{acp_agent.COMMAND} {shlex.join(flags)}", **options)


async def heard(agent, session):
    methods = json.loads((await agent.answer("HEARD", session)).response_text)
    return [method for method in methods if method != "session/set_mode"]


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (ALLOW, DENY, "first: allow_once, second: reject_once"),
        (EXPIRED, REMEMBER, "first: reject_once, second: allow_once"),
    ],
)
async def test_two_requests_at_once_each_get_their_own_answer(agent, first, second, outcome):
    answers = {"touch first": asyncio.Future(), "touch second": asyncio.Future()}
    turn = agent.start("TWICE", access=Access.ASK, decide=lambda call: answers[call.command])
    await until(lambda: len(agent.asked) == 2, turn)
    answers["touch second"].set_result(second)
    await until(lambda: agent.seen(ToolState)[-1].status is not ToolStatus.RUNNING, turn)
    answers["touch first"].set_result(first)
    assert (await turn).response_text == outcome
    assert (agent.directory / "first").exists() == first.allowed
    assert (agent.directory / "second").exists() == second.allowed


async def test_cancel_answers_every_open_request(agent):
    turn = agent.start("TWICE", access=Access.ASK, decide=lambda call: asyncio.Future())
    await until(lambda: len(agent.asked) == 2, turn)
    await stop(turn)
    assert not list(agent.directory.iterdir())
    assert (await agent.answer("PING-1", agent.session_id)).response_text == "ECHO-1"


async def test_a_lasting_permission_is_never_given(agent):
    assert (await agent.answer("ALWAYS", access=Access.ASK)).response_text == "first: cancelled"


async def test_an_agent_that_edits_unasked_is_stopped(agent):
    result = await agent.turn("UNASKED", access=Access.ASK)
    assert result.is_error
    assert "changed a.txt without asking" in result.response_text


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.NONE])
async def test_an_unknown_agent_is_refused_narrow_access(agent, access):
    result = await agent.turn("TWICE", access=access)
    assert result.is_error
    assert f"cannot be held to {access} access" in result.response_text
    assert not agent.events


async def test_an_agent_that_starts_in_a_permissive_mode_is_made_to_ask(agent):
    state = json.loads((await agent.answer("STATE", access=Access.ASK)).response_text)
    assert state["mode"] == "default"
    assert "ANTHROPIC_API_KEY" not in state["env"]  # it is not that vendor's agent


async def test_replayed_history_is_no_part_of_the_answer(agent):
    assert (await agent.answer("PING-1", "scripted-1")).response_text == "ECHO-1"
    assert agent.seen(TextDelta) == [TextDelta("ECHO-1")]


@pytest.mark.parametrize(("text", "session"), [("PING-1", "stale"), ("FORGET", "scripted-1")])
async def test_a_session_is_lost_at_launch_or_in_mid_call(agent, text, session):
    result = await agent.turn(text, session)
    assert (result.error_kind, result.session_id) == (ErrorKind.SESSION_LOST, None)


async def test_a_usage_limit_shows_its_reset_time_and_keeps_the_session(agent):
    result = await agent.turn("LIMIT", "scripted-1")
    assert (result.error_kind, result.session_id) == (ErrorKind.RATE_LIMIT, "scripted-1")
    assert "resets at 5pm UTC" in result.response_text


async def test_stray_lines_and_huge_ones_do_no_harm(agent):
    result = await agent.answer("NOISE")
    assert result.response_text == "x" * 8_000_000
    assert "Update available!" in result.raw_log


async def test_a_crash_is_reported_and_the_session_goes_on(agent):
    result = await agent.turn("CRASH")
    assert result.is_error
    assert "out of memory" in result.response_text
    assert (await agent.answer("PING-1", result.session_id)).response_text == "ECHO-1"


async def test_instructions_are_sent_once_and_again_when_they_change(agent):
    said = []
    session = None
    for instructions in ("Be brief.", "Be brief.", "Be kind."):
        result = await agent.answer("hello", session, system_prompt=instructions)
        said.append(result.response_text)
        session = result.session_id
    assert said == ["Be brief.\n\nalice: hello", "alice: hello", "Be kind.\n\nalice: hello"]


async def test_the_repositorys_setup_is_not_sent_again_to_a_session_that_holds_it(agent):
    plant(agent.directory, {"AGENTS.md": "Use tabs."})
    first = await agent.answer("hello")
    assert "Use tabs." in first.response_text

    restart(agent, "--replays", first.response_text)
    assert (await agent.answer("hello", first.session_id)).response_text == "alice: hello"
    plant(agent.directory, {"AGENTS.md": "Use spaces."})
    assert "Use spaces." in (await agent.answer("hello", first.session_id)).response_text


@pytest.mark.parametrize(
    ("session", "opening"), [(None, "session/new"), ("scripted-1", "session/load")]
)
async def test_an_agent_that_wants_a_login_gets_the_one_whose_key_is_set(agent, session, opening):
    restart(agent, "--login", env={"SCRIPTED_KEY": "right"}, pass_env=("SCRIPTED_KEY",))
    assert await heard(agent, session) == [opening, "key", opening]


@pytest.mark.parametrize(("key", "said"), [("", "SCRIPTED_KEY"), ("wrong", "has been revoked")])
async def test_a_login_that_cannot_be_done_unattended_names_the_fix(agent, key, said):
    restart(agent, "--login", env={"SCRIPTED_KEY": key}, pass_env=("SCRIPTED_KEY",))
    result = await agent.turn("PING-1", "scripted-1")
    assert (result.error_kind, result.session_id) == (ErrorKind.AUTH, "scripted-1")
    assert said in result.response_text
    assert "Log in with a browser" in result.response_text
    assert "AGENT_ENV" in result.response_text


async def test_an_agent_that_lacks_the_resuming_that_it_advertises_loads_the_session(agent):
    restart(agent, "--claims-resume")
    assert await heard(agent, "scripted-1") == ["session/resume", "session/load"]


@pytest.mark.parametrize("name", ["codex-acp", "@agentclientprotocol/codex-acp"])
async def test_codexs_adapter_is_not_trusted_to_ask(agent, name):
    restart(agent, "--name", name)
    assert "AGENT_BACKEND=codex" in (await agent.turn("TWICE", access=Access.ASK)).response_text
    assert not agent.events
    await agent.answer("PING-1")


async def test_a_session_is_compacted_only_by_a_command_that_the_agent_advertises(agent):
    refused = await agent.turn("", "scripted-1", compact=True)
    assert (refused.error_kind, refused.session_id) == (ErrorKind.FAILED, "scripted-1")
    assert await heard(agent, "scripted-1") == ["session/load"]

    restart(agent, "--compress")
    await agent.answer("hello", "scripted-1", system_prompt="Be brief.")
    compacted = await agent.answer("", "scripted-1", system_prompt="Be brief.", compact=True)
    assert compacted.response_text == "/compress"
    after = await agent.answer("hello", "scripted-1", system_prompt="Be brief.")
    assert after.response_text.startswith("Be brief.")  # the summary may have lost it


async def test_a_form_is_put_to_a_person(agent):
    large = Decision(PermissionOption.ALLOW, "large")
    text = f"CALL: elicitation/create {json.dumps(mcp_form.FORM)}"
    reply = json.loads((await agent.answer(text, decide=large)).response_text)
    assert [question.choices for question in agent.asked] == [("small", "large")]
    assert reply == {"action": "accept", "content": {"size": "large"}}


@pytest.mark.parametrize(
    ("decision", "option", "answers"),
    [(Decision(PermissionOption.ALLOW, "Blue"), "submit", {"0": "Blue"}), (DENY, "cancel", None)],
)
async def test_qwen_codes_question_is_put_to_a_person(agent, decision, option, answers):
    questions = [{"question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]}]
    reply = await ask_as_qwen(agent, "ask_user_question", {"questions": questions}, decide=decision)
    assert agent.asked == [Question("Which colour?", ("Red", "Blue"))]
    assert (reply["outcome"]["optionId"], reply.get("answers")) == (option, answers)


@pytest.mark.parametrize(("access", "option"), [(Access.ASK, "cancel"), (Access.FULL, "submit")])
async def test_qwen_code_has_subagents_only_under_full(agent, access, option):
    reply = await ask_as_qwen(agent, "agent", {"description": "Find it"}, access=access)
    assert reply["outcome"]["optionId"] == option
    expected = [True] if access is Access.FULL else []
    assert [call.starts_subagent for call in agent.asked] == expected


async def ask_as_qwen(agent, tool, arguments, **fields):
    restart(agent, "--name", "qwen-code")
    call = {"toolCallId": "1", "rawInput": arguments, "_meta": {"toolName": tool}}
    options = [
        {"optionId": "submit", "kind": "allow_once"},
        {"optionId": "cancel", "kind": "reject_once"},
    ]
    text = "CALL: session/request_permission " + json.dumps({"toolCall": call, "options": options})
    return json.loads((await agent.answer(text, **fields)).response_text)


@pytest.mark.parametrize(
    "lasting", [{"optionId": "proceed_always"}, {"optionId": "2", "name": "Yes, don't ask again"}]
)
async def test_an_option_that_means_always_is_never_picked_whatever_its_kind(agent, lasting):
    call = {"toolCallId": "1", "kind": "execute", "rawInput": {"command": "make"}}
    params = json.dumps({"toolCall": call, "options": [lasting | {"kind": "allow_once"}]})
    result = await agent.answer(f"CALL: session/request_permission {params}", access=Access.ASK)
    assert json.loads(result.response_text)["outcome"] == {"outcome": "cancelled"}


async def test_files_and_terminals_are_not_served(agent):
    path = agent.directory / "a.txt"
    params = json.dumps({"path": str(path), "content": "x"})
    reply = json.loads((await agent.answer(f"CALL: fs/write_text_file {params}")).response_text)
    assert reply["code"] == -32601
    assert not path.exists()


async def test_a_plan_is_put_to_a_person(agent):
    call = {"toolCallId": "1", "kind": "switch_mode", "rawInput": {"plan": "1. Rename it"}}
    options = [{"optionId": "go", "kind": "allow_once"}]
    params = json.dumps({"toolCall": call, "options": options})
    result = await agent.answer(f"CALL: session/request_permission {params}", access=Access.ASK)
    assert agent.asked == [Question("1. Rename it", is_plan=True)]
    assert json.loads(result.response_text)["outcome"]["optionId"] == "go"


async def test_an_agent_that_cannot_honour_a_setting_says_so(agent):
    agent.create(acp_command=acp_agent.COMMAND, mcp_tools=True)
    assert "ACP_MCP_TOOLS" in (await agent.turn("PING-1")).response_text
    agent.create(acp_command=acp_agent.COMMAND, model="grand")
    assert "no choice of model" in (await agent.turn("PING-1")).response_text


async def test_a_program_that_is_no_agent_is_quoted(agent):
    agent.create(acp_command=shlex.join([sys.executable, "-c", "exit('unknown flag --acp')"]))
    result = await agent.turn("PING-1")
    assert result.is_error
    assert "unknown flag --acp" in result.response_text


@pytest.mark.parametrize("command", [None, " ", "agent 'unclosed", "no-such-agent --acp"])
async def test_a_bad_command_is_named_at_start_up(command):
    with pytest.raises(BackendError, match="ACP_COMMAND"):
        await create_backend("acp", BackendAdapterConfig(acp_command=command)).validate()
