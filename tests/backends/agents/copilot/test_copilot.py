"""What Copilot is started with, and what is read from its output."""

import json

from hypothesis import given
from hypothesis import strategies as st

from backends.agents.copilot import spec
from backends.agents.copilot.output import parse
from backends.cli.spec import Output
from backends.types import ErrorKind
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
    json_lines,
    value_of,
)


@given(session=OPTIONAL_NAME, model=OPTIONAL_NAME, effort=OPTIONAL_NAME)
def test_flags(make_context, session, model, effort):
    args = spec.launch_oneshot(make_context(session_id=session, model=model, effort=effort)).args
    assert value_of(args, "--output-format") == "json"
    assert "--allow-all" in args
    resuming = [arg for arg in args if arg.startswith("--resume")]
    assert resuming == ([f"--resume={session}"] if session else [])
    assert value_of(args, "--model") == model
    assert value_of(args, "--reasoning-effort") == effort


@given(access=NARROW_ACCESS, tools=ALLOWED_TOOLS, mode=OPTIONAL_NAME, live=st.booleans())
def test_narrow_access_offers_only_what_was_granted(make_context, access, tools, mode, live):
    context = make_context(access, tools, mode)
    launch = spec.launch_live(context) if live else spec.launch_oneshot(context)
    offered = launch.args[0].removeprefix("--available-tools=").split(",")
    assert not {"--allow-all", "--mode"} & set(launch.args)
    assert set(offered) - {"none"} == granted_tools(
        context,
        files=["view", "grep", "rg", "glob"],
        fetch=["web_fetch"],
        subagents=["task", "list_agents", "read_agent", "write_agent"],
    )


def printed(text, session):
    return json_lines(
        {"type": "assistant.message", "data": {"content": "Let me look."}},
        {"type": "assistant.message", "data": {"content": text}},
        {"type": "result", "sessionId": session, "exitCode": 0},
    )


@given(text=ANSWER, session=NAME, tokens=TOKEN_COUNT, noise=NOISE)
def test_the_last_answer_is_read_with_its_session(text, session, tokens, noise):
    usage = {"modelMetrics": {"m1": {"usage": {"inputTokens": tokens, "outputTokens": 10}}}}
    output = among_noise(printed(text, session), noise, scratch=json.dumps(usage))
    assert_is_answer(parse(output), text, session, tokens)


@given(code=FAILING_EXIT_CODE, stderr=NAME, answered=st.booleans())
def test_a_non_zero_exit_is_an_error_that_quotes_stderr(code, stderr, answered):
    stdout = printed("Done.", "s1") if answered else ""
    assert_fails_quoting_stderr(parse, Output(stdout, stderr, code))


def test_a_failure_with_exit_0_is_an_error():
    stdout = '{"type": "assistant.message", "data": {"content": "Half"}}'
    assert parse(Output(stdout)).error_kind is ErrorKind.FAILED
