"""What OpenCode is started with, and what is read from its output."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.agents.opencode import spec
from backends.agents.opencode.output import parse
from backends.cli.program import Program
from backends.cli.spec import LaunchContext, Output
from backends.errors import CallError
from backends.types import Access, BackendAdapterConfig, Capabilities, ErrorKind, TurnRequest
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
from tests.backends.harness import plant


@given(session=OPTIONAL_NAME, model=OPTIONAL_NAME, effort=OPTIONAL_NAME, mode=OPTIONAL_NAME)
def test_flags(make_context, session, model, effort, mode):
    context = make_context(session_id=session, model=model, effort=effort, mode=mode)
    args = spec.launch_oneshot(context).args
    assert args[:3] == ["run", "--format", "json"]
    assert value_of(args, "--dir") == str(context.request.directory)
    assert value_of(args, "--session") == session
    assert ("--continue" in args) == bool(session)
    assert value_of(args, "--model") == model
    assert value_of(args, "--variant") == effort
    assert value_of(args, "--agent") == mode


@given(access=NARROW_ACCESS, tools=ALLOWED_TOOLS, mode=OPTIONAL_NAME, live=st.booleans())
def test_narrow_access_offers_only_what_was_granted(make_context, access, tools, mode, live):
    context = make_context(access, tools, mode)
    launch = spec.launch_live(context) if live else spec.launch_oneshot(context)
    config = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    rules = config["agent"][config["default_agent"]]["permission"]
    assert "--auto" not in launch.args
    assert next(iter(rules.items())) == ("*", "deny")
    assert rules.keys() - {"*", "external_directory"} == granted_tools(
        context,
        files=["read", "glob", "grep", "list"],
        fetch=["webfetch"],
        search=["websearch"],
        subagents=["task"],
    )


def test_a_configuration_that_we_cannot_add_to_is_refused(make_context):
    with pytest.raises(CallError, match="OPENCODE_CONFIG_CONTENT"):
        spec.launch_live(make_context(Access.ASK, env={"OPENCODE_CONFIG_CONTENT": "{oops"}))


@pytest.mark.parametrize(
    "file",
    [
        ".config/opencode/opencode.jsonc",
        ".config/opencode/config.json",
        ".opencode/opencode.json",
        "chosen/opencode.json",
    ],
)
def test_opencode_gets_the_variables_that_its_configuration_names(tmp_path, file):
    plant(tmp_path, {file: {"apiKey": "{env:ACME_KEY}"}})
    env = {"HOME": str(tmp_path), "OPENCODE_CONFIG_DIR": str(tmp_path / "chosen")}
    assert spec.SPEC.config_variables(env) == ["ACME_KEY"]


@pytest.mark.parametrize(
    ("variable", "config", "model"),
    [
        ("AWS_PROFILE", {"provider": {"amazon-bedrock": {}}}, None),
        ("AWS_SECRET_ACCESS_KEY", {}, "amazon-bedrock/nova"),
        ("AZURE_CLIENT_ID", {"model": "azure/gpt"}, None),
        ("GOOGLE_APPLICATION_CREDENTIALS", {}, "google-vertex-anthropic/claude"),
    ],
)
def test_opencode_gets_a_clouds_credentials_when_it_uses_that_cloud(
    tmp_path, variable, config, model
):
    def given_to_it(model):
        env = {"HOME": str(tmp_path), variable: "x", "ANTHROPIC_BASE_URL": "x"}
        settings = BackendAdapterConfig(env=env, state_dir=tmp_path, model=model)
        request = TurnRequest(prompt="hi", directory=tmp_path, access=Access.FULL)
        context = asyncio.run(Program(spec.SPEC, settings, Capabilities()).context(request))
        return {*context.env, *spec.launch_live(context).env}

    assert variable not in given_to_it("anthropic/claude")
    plant(tmp_path, {".config/opencode/opencode.json": config})
    assert {variable, "ANTHROPIC_BASE_URL"} <= given_to_it(model)


def test_opencodes_project_may_narrow_our_rules_and_never_widen_them(tmp_path):
    theirs = {"bash": {"*": "deny", "git *": "allow"}, "edit": "allow", "q*": {"a": "deny"}}
    theirs["read"] = {"{env:KEY}": "deny"}
    plant(tmp_path, {"opencode.json": {"permission": theirs}, ".git/HEAD": ""})
    request = TurnRequest(prompt="hi", directory=tmp_path, access=Access.ASK)
    launch = spec.launch_live(LaunchContext(BackendAdapterConfig(), request, tmp_path))
    config = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    assert "{env:" not in launch.env["OPENCODE_CONFIG_CONTENT"]
    for rules in (config["agent"]["threadhand"]["permission"], config["permission"]):
        assert list(rules["bash"].items()) == [("*", "deny"), ("git *", "ask")]
        assert (rules.get("edit"), rules["q*"]) == (None, {"a": "deny"})


def printed(text, session, tokens):
    def step(message, said, reason, counts):
        yield {"type": "text", "part": {"messageID": message, "text": said}}
        yield {"type": "step_finish", "part": {"reason": reason, "tokens": counts}}

    records = [
        *step("m1", "Let me look.", "tool-calls", {"input": tokens, "output": 7}),
        *step("m2", text, "stop", {"input": 0, "reasoning": 3}),
    ]
    return json_lines(*(record | {"sessionID": session} for record in records))


@given(text=ANSWER, session=NAME, tokens=TOKEN_COUNT, noise=NOISE)
def test_the_last_answer_is_read_with_its_session(text, session, tokens, noise):
    output = among_noise(printed(text, session, tokens), noise)
    assert_is_answer(parse(output), text, session, tokens)


@given(code=FAILING_EXIT_CODE, stderr=NAME, answered=st.booleans())
def test_a_non_zero_exit_is_an_error_that_quotes_stderr(code, stderr, answered):
    stdout = printed("Done.", "s1", 1) if answered else ""
    assert_fails_quoting_stderr(parse, Output(stdout, stderr, code))


@pytest.mark.parametrize(
    "stdout", ['{"type": "step_finish", "sessionID": "s", "part": {"reason": "tool-calls"}}', ""]
)
def test_a_failure_with_exit_0_is_an_error(stdout):
    assert parse(Output(stdout)).error_kind is ErrorKind.FAILED
