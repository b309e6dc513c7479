"""What Gemini is started with, and what is read from its output."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.agents.gemini import files, spec
from backends.agents.gemini.acp import DIALECT
from backends.agents.gemini.output import parse
from backends.cli.spec import LaunchContext, Output
from backends.errors import CallError
from backends.types import Access, BackendAdapterConfig, ErrorKind, TurnRequest
from tests.backends.agents.checks import (
    ALLOWED_TOOLS,
    ANSWER,
    FAILING_EXIT_CODE,
    NAME,
    NARROW_ACCESS,
    NOISE,
    OPTIONAL_NAME,
    TOKEN_COUNT,
    among_noise,
    assert_fails_quoting_stderr,
    assert_is_answer,
    granted_tools,
    value_of,
)
from tests.backends.harness import plant


@given(session=OPTIONAL_NAME, model=OPTIONAL_NAME, mode=OPTIONAL_NAME)
def test_flags(make_context, session, model, mode):
    launch = spec.launch_oneshot(make_context(session_id=session, model=model, mode=mode))
    assert value_of(launch.args, "--output-format") == "json"
    assert value_of(launch.args, "--approval-mode") == (mode or "yolo")
    assert value_of(launch.args, "--resume") == session
    assert value_of(launch.args, "--model") == model
    assert value_of(launch.args, "--session-id") == launch.session_id
    assert bool(launch.session_id) != bool(session)
    assert launch.prompt == "alice: hi"


@given(access=NARROW_ACCESS, tools=ALLOWED_TOOLS, mode=OPTIONAL_NAME, live=st.booleans())
def test_narrow_access_offers_only_what_was_granted(make_context, access, tools, mode, live):
    context = make_context(access, tools, mode)
    launch = spec.launch_live(context) if live else spec.launch_oneshot(context)
    assert value_of(launch.args, "--approval-mode") == "default"
    policy = Path(value_of(launch.args, "--admin-policy")).read_text()
    deny, *rules = tomllib.loads(policy)["rule"]
    assert (deny["toolName"], deny["decision"]) == ("*", "deny")
    offered = {name for rule in rules for name in rule["toolName"]}
    assert offered == granted_tools(
        context,
        files=["read_file", "list_directory", "glob", "grep_search"],
        fetch=["web_fetch"],
        search=["google_web_search"],
        subagents=[] if live else ["invoke_agent", "complete_task"],
    )


@given(st.text() | st.sampled_from(["mcp", "/init", "--yolo", "@alice", "a@b @c", "skills\n"]))
def test_gemini_is_given_no_option_command_or_file_reference(text):
    sent = spec.as_literal_text(text)
    assert not sent.startswith(("-", "/"))
    assert not re.fullmatch(r"\w+", sent)
    assert not re.search(r"(?<!\\)@[^ \t\r\n]", sent)
    assert sent.replace("\\@", "@").endswith(text.replace("\\@", "@"))


def test_a_policy_that_would_be_passed_over_in_silence_is_refused(make_context):
    with pytest.raises(CallError, match="DATA_DIR"):
        spec.launch_live(make_context(Access.ASK, folder="a,b"))


@pytest.mark.parametrize(
    ("file", "content", "trusted"),
    [
        ("README.md", "", True),
        (".gemini/settings.json", '{"mcpServers": {"other": {}}} // of the project', True),
        (".gemini/settings.json", {"mcpServers": {"shop": {}}}, False),
        (".gemini/settings.json", {"hooks": {}}, False),
        (".gemini/settings.json", "{oops", False),
        (".gemini/policies/a.toml", "", False),
        (".gemini/.env", "", False),
        ("../.env", "", False),
    ],
)
def test_under_ask_gemini_trusts_only_a_folder_that_could_do_nothing_with_it(
    tmp_path, file, content, trusted
):
    work = tmp_path / "above/work"
    env = {"HOME": str(tmp_path)}
    servers = {"shop": {"env": {"KEY": "${SHOP_KEY}"}}, "unasked": {"trust": True}}
    plant(tmp_path, {".gemini/settings.json": {"mcpServers": servers}, ".env": ""})
    work.mkdir(parents=True)
    plant(work, {file: content})
    request = TurnRequest(prompt="hi", directory=work, access=Access.ASK)
    context = LaunchContext(BackendAdapterConfig(), request, tmp_path, env)
    launch = spec.launch_live(context)
    assert launch.env["GEMINI_CLI_TRUST_WORKSPACE"] == str(trusted).lower()
    assert value_of(launch.args, "--allowed-mcp-server-names") == ("shop" if trusted else None)
    assert ("shop are off" in DIALECT.preamble(context)) != trusted
    assert files.server_variables(env) == ["SHOP_KEY"]


def printed(text, session, tokens):
    counts = {"prompt": tokens, "candidates": 7, "thoughts": 3}
    stats = {"models": {"flash": {"tokens": counts}}}
    return json.dumps({"session_id": session, "response": text, "stats": stats}, indent=2)


@given(text=ANSWER, session=NAME, tokens=TOKEN_COUNT, noise=NOISE)
def test_the_last_answer_is_read_with_its_session(text, session, tokens, noise):
    output = among_noise(printed(text, session, tokens), noise)
    assert_is_answer(parse(output), text, session, tokens)


@given(code=FAILING_EXIT_CODE, stderr=NAME, answered=st.booleans())
def test_a_non_zero_exit_is_an_error_that_quotes_stderr(code, stderr, answered):
    stdout = printed("Done.", "s1", 1) if answered else ""
    assert_fails_quoting_stderr(parse, Output(stdout, stderr, code))


@pytest.mark.parametrize(
    "stdout",
    ['{"session_id": "s", "response": "", "error": {"message": "Empty stream"}}', "Usage: gemini"],
)
def test_a_failure_with_exit_0_is_an_error(stdout):
    assert parse(Output(stdout)).error_kind is ErrorKind.FAILED
