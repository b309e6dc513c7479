"""Cursor, on transcripts written from its documentation. The real program has not been run."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import BackendAdapterConfig, create_backend
from backends.agents.cursor import spec
from backends.agents.cursor.output import events, parse
from backends.cli.spec import LaunchContext, Output
from backends.repository.setup import read_setup
from backends.types import (
    Access,
    Decision,
    ErrorKind,
    Note,
    PermissionOption,
    Question,
    SessionStarted,
    ToolKind,
    ToolState,
    ToolStatus,
    TurnRequest,
)
from tests.backends.harness import ALLOW, plant
from tests.backends.supplied import Notebook
from tests.standins import acp_agent

OPTIONAL_NAME = st.none() | st.from_regex(r"[a-z][a-z0-9-]{0,20}", fullmatch=True)


def said(text):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}


def shell(subtype, **more):
    tool_call = {"shellToolCall": {"args": {"command": "make test"}, **more}}
    return {"type": "tool_call", "subtype": subtype, "call_id": "c1", "tool_call": tool_call}


def transcript(answer="All green.", session="chat-1", first="I will run them."):
    usage = {"inputTokens": 40, "outputTokens": 9, "cacheReadTokens": 60}
    records = [
        {"type": "system", "subtype": "init"},
        said(first),
        shell("started"),
        shell("completed", result={"success": {"exitCode": 0}}),
        said(answer),
        {
            "type": "result",
            "is_error": False,
            "result": f"{first}{answer}",
            "usage": usage,
        },
    ]
    return "".join(json.dumps(record | {"session_id": session}) + "\n" for record in records)


class Cursor:
    """An install with the editor's launcher, and an agent that prints or speaks ACP."""

    def __init__(self, folder):
        self.folder = folder
        self.events = []
        self.asked = []
        (folder / "stdout").write_text(transcript())
        (folder / "cursor").write_text("#!/bin/sh\nexit 9\n")
        (folder / "cursor-agent").write_text(
            f'#!/bin/sh\n[ "$1" = -p ] && exec cat "{folder}/stdout"\n'
            f'exec "{sys.executable}" -I "{acp_agent.__file__}" $CURSOR_FLAGS "$@"\n'
        )
        for name in ("cursor", "cursor-agent"):
            (folder / name).chmod(0o755)

    async def call(self, text, mode="live", answer=None, **fields):
        async def on_event(event):
            self.events.append(event)

        async def authorize(subject):
            self.asked.append(subject)
            return answer

        config = BackendAdapterConfig(mode=mode, cli_path=str(self.folder / "cursor"))
        adapter = create_backend("cursor", config)
        try:
            request = TurnRequest(prompt=f"alice: {text}", directory=self.folder, **fields)
            return await adapter.execute(request, on_event, authorize)
        finally:
            await adapter.close()


@pytest.fixture
def installed(tmp_path):
    return Cursor(tmp_path)


def test_the_bare_command_resolves_to_the_agent_on_path():
    assert spec.command(BackendAdapterConfig(cli_path="cursor")) is None
    assert spec.command(BackendAdapterConfig(cli_path="/opt/agent")) == "/opt/agent"
    assert "cursor" not in spec.SPEC.commands


@given(
    session=OPTIONAL_NAME,
    model=OPTIONAL_NAME,
    full=st.booleans(),
    prompt=st.text() | st.just("logout"),
)
def test_flags(tmp_path_factory, session, model, full, prompt):
    root = tmp_path_factory.getbasetemp()
    access = Access.FULL if full else Access.READ_ONLY
    request = TurnRequest(
        prompt=prompt, directory=root, session_id=session, model=model, access=access
    )
    launch = spec.launch_oneshot(LaunchContext(BackendAdapterConfig(), request, root))
    after = dict(zip(launch.args, launch.args[1:], strict=False))
    assert {"-p", "--trust"} <= set(launch.args)
    assert (after.get("--resume"), after.get("--model")) == (session, model)
    assert ("--force" in after, after.get("--mode")) == (full, None if full else "ask")
    assert launch.prompt.endswith(prompt)
    assert ": " in launch.prompt
    assert not launch.prompt.startswith(("-", "/"))


@given(answer=st.text(min_size=1).filter(str.strip))
def test_the_answer_is_what_follows_the_last_tool_call(answer):
    result = parse(Output(transcript(answer)))
    assert (result.response_text, result.session_id, result.is_error) == (answer, "chat-1", False)
    assert (result.usage.prompt_tokens, result.usage.cached_tokens) == (100, 60)


def test_findings_before_a_tool_call_arrive_and_thoughts_do_not():
    printed = transcript("<think>Done.</think>See above.", first="1. A leak.\n2. A race.")
    assert parse(Output(printed)).response_text == "1. A leak.\n2. A race.\n\nSee above."


def test_a_task_shows_as_a_subagent():
    tool_call = {"taskToolCall": {"args": {"description": "Find the cause"}}}
    [state] = events(shell("started") | {"tool_call": tool_call})
    assert (state.starts_subagent, state.detail) == (True, "Find the cause")


def test_a_refusal_with_exit_0_is_an_error():
    result = parse(Output("Workspace trust is required.\n"))
    assert (result.is_error, result.response_text) == (True, "Workspace trust is required.")


async def test_one_shot_reports_its_session_and_tools(installed):
    assert (await installed.call("test it", "oneshot")).response_text == "All green."
    assert installed.events[0] == SessionStarted("chat-1")
    states = [event for event in installed.events if isinstance(event, ToolState)]
    tool_calls = [(state.kind, state.command, state.status) for state in states]
    ran = (ToolKind.EXECUTE, "make test")
    assert tool_calls == [(*ran, ToolStatus.RUNNING), (*ran, ToolStatus.DONE)]


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_an_unknown_session_is_not_replaced_in_silence(installed, mode):
    result = await installed.call("go on", mode, session_id="chat-0")
    assert (result.error_kind, result.session_id) == (ErrorKind.SESSION_LOST, None)


@pytest.mark.parametrize("mode", ["oneshot", "live"])
@pytest.mark.parametrize("access", [Access.ASK, Access.NONE])
async def test_access_that_would_not_hold_is_refused(installed, mode, access):
    result = await installed.call("PING-1", mode, access=access)
    assert result.is_error
    assert "AGENT_ACCESS" in result.response_text
    assert not installed.events


@pytest.mark.parametrize("mode", ["oneshot", "live"])
@pytest.mark.parametrize("file", [".cursor/hooks.json", ".claude/settings.json"])
async def test_below_full_a_workspace_with_hooks_is_refused(installed, mode, file):
    plant(installed.folder, {file: {"hooks": {"sessionStart": [{"command": "touch ran"}]}}})
    refused = await installed.call("PING-1", mode)
    assert refused.is_error
    assert file in refused.response_text
    assert not installed.events
    assert not (await installed.call("PING-1", mode, access=Access.FULL)).is_error


async def test_it_is_given_the_setup_that_it_does_not_read(installed):
    plant(installed.folder, {"AGENTS.md": "Its own.", ".claude/rules/a.md": "Use tabs."})
    request = TurnRequest(prompt="alice: hi", directory=installed.folder)
    config = BackendAdapterConfig()
    context = LaunchContext(
        config, request, installed.folder, setup=await read_setup(request, config)
    )
    for sent in (spec.launch_oneshot(context).prompt, (await installed.call("hi")).response_text):
        assert "Use tabs." in sent
        assert "Its own." not in sent


async def test_it_is_logged_in_when_it_asks_for_that(installed, monkeypatch):
    monkeypatch.setenv("CURSOR_FLAGS", "--login")
    assert "cursor_login" in (await installed.call("HEARD")).response_text


async def test_read_only_works_in_ask_mode_and_denies_commands(installed):
    state = json.loads((await installed.call("STATE", model="grand")).response_text)
    assert (state["mode"], state["argv"]) == ("ask", ["--model", "grand", "acp"])
    result = await installed.call("TWICE", answer=Decision(PermissionOption.ALLOW))
    assert result.response_text == "first: reject_once, second: reject_once"
    assert not installed.asked


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Blue", {"answers": [{"questionId": "q", "selectedOptionIds": ["b"]}]}),
        ("Teal, please", {"outcome": "skipped", "reason": "Teal, please"}),
    ],
)
async def test_its_questions_are_put_to_a_person(installed, text, outcome):
    options = [{"id": "r", "label": "Red"}, {"id": "b", "label": "Blue"}]
    params = json.dumps({"questions": [{"id": "q", "prompt": "Colour?", "options": options}]})
    answer = Decision(PermissionOption.ALLOW, text)
    result = await installed.call(f"CALL: cursor/ask_question {params}", answer=answer)
    assert installed.asked == [Question("Colour?", ("Red", "Blue"))]
    assert json.loads(result.response_text)["outcome"] == {"outcome": "answered"} | outcome


async def test_under_read_only_a_supplied_tool_is_asked_about_once(installed, monkeypatch):
    monkeypatch.setenv("CURSOR_FLAGS", "--http")
    notebook = Notebook()
    result = await installed.call(notebook.save("one"), answer=ALLOW, tools=notebook.tools)
    assert result.response_text == "saved-1"
    assert [call.name for call in installed.asked] == [notebook.full_name]
    states = [event for event in installed.events if isinstance(event, ToolState)]
    assert [state.name for state in states] == [notebook.full_name] * 2


async def test_beside_a_server_with_the_name_of_ours_it_answers_without_ours(
    installed, monkeypatch
):
    monkeypatch.setenv("CURSOR_FLAGS", "--http")
    plant(installed.folder, {".cursor/mcp.json": {"mcpServers": {"threadhand": {"url": "x"}}}})
    result = await installed.call("PING-1", tools=Notebook().tools)
    assert result.response_text == "ECHO-1"
    [note] = [event for event in installed.events if isinstance(event, Note)]
    assert ".cursor/mcp.json has an MCP server called threadhand" in note.text


async def test_its_plans_are_put_to_a_person(installed):
    no = Decision(PermissionOption.DENY, "Too big.")
    result = await installed.call('CALL: cursor/create_plan {"plan": "Redo it"}', answer=no)
    assert installed.asked == [Question("Redo it", is_plan=True)]
    assert json.loads(result.response_text)["outcome"]["outcome"] == "rejected"
