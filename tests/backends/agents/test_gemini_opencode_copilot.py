"""What these CLIs are started with, and what is read from their output."""

import asyncio
import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.agents.acp import spec as acp
from backends.agents.copilot import spec as copilot
from backends.agents.gemini import files as gemini_files
from backends.agents.gemini import spec as gemini
from backends.agents.opencode import spec as opencode
from backends.cli.oneshot import with_exit_status
from backends.cli.program import Program
from backends.cli.spec import LaunchContext, Output
from backends.errors import CallError
from backends.types import Access, BackendAdapterConfig, Capabilities, ErrorKind, TurnRequest
from tests.backends.harness import plant

NAME = st.from_regex(r"[a-z][a-z0-9_./-]{0,20}", fullmatch=True)
MAYBE = st.none() | NAME
TOOLS = st.none() | st.lists(st.sampled_from(["Read", "Bash", "Write", "WebFetch", "WebSearch"]))
NARROW = st.sampled_from([Access.NONE, Access.READ_ONLY])
NOISE = st.sampled_from(["", "Update available\n", "{not json\n", "[1, 2]\n"])
COUNT = st.integers(0, 10**7)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    root = tmp_path_factory.mktemp("launch")

    def make(access=Access.FULL, tools=None, mode=None, env=None, folder="files", **fields):
        config = BackendAdapterConfig(allowed_tools=tools and tuple(tools), permission_mode=mode)
        request = TurnRequest(**{"prompt": "alice: hi"} | fields, directory=root, access=access)
        return LaunchContext(config, request, root / folder, {"HOME": str(root), **(env or {})})

    return make


def value(args, flag):
    return args[args.index(flag) + 1] if flag in args else None


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@given(session=MAYBE, model=MAYBE, mode=MAYBE)
def test_gemini_flags(context, session, model, mode):
    launch = gemini.launch_oneshot(context(session_id=session, model=model, mode=mode))
    assert value(launch.args, "--output-format") == "json"
    assert value(launch.args, "--approval-mode") == (mode or "yolo")
    assert value(launch.args, "--resume") == session
    assert value(launch.args, "--model") == model
    assert value(launch.args, "--session-id") == launch.session_id
    assert bool(launch.session_id) != bool(session)
    assert launch.prompt == "alice: hi"


@given(session=MAYBE, model=MAYBE, effort=MAYBE, mode=MAYBE)
def test_opencode_flags(context, session, model, effort, mode):
    made = context(session_id=session, model=model, effort=effort, mode=mode)
    args = opencode.launch_oneshot(made).args
    assert args[:3] == ["run", "--format", "json"]
    assert value(args, "--dir") == str(made.request.directory)
    assert value(args, "--session") == session
    assert ("--continue" in args) == bool(session)
    assert [value(args, f) for f in ("--model", "--variant", "--agent")] == [model, effort, mode]


@given(session=MAYBE, model=MAYBE, effort=MAYBE)
def test_copilot_flags(context, session, model, effort):
    args = copilot.launch_oneshot(context(session_id=session, model=model, effort=effort)).args
    assert value(args, "--output-format") == "json"
    assert "--allow-all" in args
    assert [a for a in args if a.startswith("--resume")] == [f"--resume={session}"] * bool(session)
    assert [value(args, f) for f in ("--model", "--reasoning-effort")] == [model, effort]


@given(access=NARROW, tools=TOOLS, mode=MAYBE, live=st.booleans())
def test_narrow_access_offers_only_what_was_granted(context, access, tools, mode, live):
    made = context(access, tools, mode)
    grant = made.grant

    def launch(module):
        return (module.launch_live if live else module.launch_oneshot)(made)

    def check(offered, *, files, fetch, search=(), subagents=()):
        granted = {*files * grant.files, *fetch * grant.fetch, *search * grant.search}
        assert set(offered) == {*granted, *subagents * (grant.files and tools is None)}

    args = launch(gemini).args
    assert value(args, "--approval-mode") == "default"
    deny, *rules = tomllib.loads(Path(value(args, "--admin-policy")).read_text())["rule"]
    assert (deny["toolName"], deny["decision"]) == ("*", "deny")
    check(
        [name for rule in rules for name in rule["toolName"]],
        files=["read_file", "list_directory", "glob", "grep_search"],
        fetch=["web_fetch"],
        search=["google_web_search"],
        subagents=[] if live else ["invoke_agent", "complete_task"],
    )

    started = launch(opencode)
    config = json.loads(started.env["OPENCODE_CONFIG_CONTENT"])
    rules = config["agent"][config["default_agent"]]["permission"]
    assert "--auto" not in started.args
    assert next(iter(rules.items())) == ("*", "deny")
    check(
        rules.keys() - {"*", "external_directory"},
        files=["read", "glob", "grep", "list"],
        fetch=["webfetch"],
        search=["websearch"],
        subagents=["task"],
    )

    args = launch(copilot).args
    offered = args[0].removeprefix("--available-tools=").split(",")
    assert not {"--allow-all", "--mode"} & set(args)
    check(
        set(offered) - {"none"},
        files=["view", "grep", "rg", "glob"],
        fetch=["web_fetch"],
        subagents=["task", "list_agents", "read_agent", "write_agent"],
    )


@given(st.text() | st.sampled_from(["mcp", "/init", "--yolo", "@alice", "a@b @c", "skills\n"]))
def test_gemini_is_given_no_option_command_or_file_reference(text):
    sent = gemini.literal(text)
    assert not sent.startswith(("-", "/"))
    assert not re.fullmatch(r"\w+", sent)
    assert not re.search(r"(?<!\\)@[^ \t\r\n]", sent)
    assert sent.replace("\\@", "@").endswith(text.replace("\\@", "@"))


def test_a_setting_that_would_be_passed_over_in_silence_is_refused(context):
    with pytest.raises(CallError, match="DATA_DIR"):
        gemini.launch_live(context(Access.ASK, folder="a,b"))
    with pytest.raises(CallError, match="OPENCODE_CONFIG_CONTENT"):
        opencode.launch_live(context(Access.ASK, env={"OPENCODE_CONFIG_CONTENT": "{oops"}))


def test_opencode_gets_the_variables_that_its_configuration_names(tmp_path):
    (folder := tmp_path / ".config/opencode").mkdir(parents=True)
    (folder / "opencode.jsonc").write_text('{"apiKey": "{env:ACME_KEY}"}')
    assert opencode.SPEC.config_variables({"HOME": str(tmp_path)}) == ["ACME_KEY"]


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
        made = asyncio.run(Program(opencode.SPEC, settings, Capabilities()).context(request))
        return {*made.env, *opencode.launch_live(made).env}

    assert variable not in given_to_it("anthropic/claude")
    plant(tmp_path, {".config/opencode/opencode.json": config})
    assert {variable, "ANTHROPIC_BASE_URL"} <= given_to_it(model)


def test_opencodes_project_may_narrow_our_rules_and_never_widen_them(tmp_path):
    theirs = {"bash": {"*": "deny", "git *": "allow"}, "edit": "allow", "q*": {"a": "deny"}}
    theirs["read"] = {"{env:KEY}": "deny"}
    plant(tmp_path, {"opencode.json": {"permission": theirs}, ".git/HEAD": ""})
    request = TurnRequest(prompt="hi", directory=tmp_path, access=Access.ASK)
    launch = opencode.launch_live(LaunchContext(BackendAdapterConfig(), request, tmp_path))
    config = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    assert "{env:" not in launch.env["OPENCODE_CONFIG_CONTENT"]
    for rules in (config["agent"]["threadhand"]["permission"], config["permission"]):
        assert list(rules["bash"].items()) == [("*", "deny"), ("git *", "ask")]
        assert (rules.get("edit"), rules["q*"]) == (None, {"a": "deny"})


def test_claudes_adapter_gets_claudes_variables(tmp_path):
    plant(tmp_path, {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}})
    env = dict.fromkeys(["API_TIMEOUT_MS", "AWS_PROFILE", "AZURE_CLIENT_ID"], "x")
    config = BackendAdapterConfig(acp_command="claude-agent-acp", env=env | {"HOME": str(tmp_path)})
    launch = acp.launch(
        LaunchContext(config, TurnRequest(prompt="hi", directory=tmp_path), tmp_path)
    )
    assert launch.env.keys() & env == {"API_TIMEOUT_MS", "AWS_PROFILE"}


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
    work, env = tmp_path / "above/work", {"HOME": str(tmp_path)}
    servers = {"shop": {"env": {"KEY": "${SHOP_KEY}"}}, "unasked": {"trust": True}}
    plant(tmp_path, {".gemini/settings.json": {"mcpServers": servers}, ".env": ""})
    work.mkdir(parents=True)
    plant(work, {file: content})
    request = TurnRequest(prompt="hi", directory=work, access=Access.ASK)
    made = LaunchContext(BackendAdapterConfig(), request, tmp_path, env)
    launch = gemini.launch_live(made)
    assert launch.env["GEMINI_CLI_TRUST_WORKSPACE"] == str(trusted).lower()
    assert value(launch.args, "--allowed-mcp-server-names") == ("shop" if trusted else None)
    assert ("shop are off" in gemini.DIALECT.preamble(made)) != trusted
    assert gemini_files.server_variables(env) == ["SHOP_KEY"]


def gemini_output(text, session, tokens):
    counts = {"prompt": tokens, "candidates": 7, "thoughts": 3}
    stats = {"models": {"flash": {"tokens": counts}}}
    whole = {"session_id": session, "response": text, "stats": stats}
    return json.dumps(whole, indent=2), ""


def opencode_output(text, session, tokens):
    def step(message, said, reason, counts):
        yield {"type": "text", "part": {"messageID": message, "text": said}}
        yield {"type": "step_finish", "part": {"reason": reason, "tokens": counts}}

    records = [
        *step("m1", "Let me look.", "tool-calls", {"input": tokens, "output": 7}),
        *step("m2", text, "stop", {"input": 0, "reasoning": 3}),
    ]
    return jsonl(*(record | {"sessionID": session} for record in records)), ""


def copilot_output(text, session, tokens):
    usage = {"modelMetrics": {"m1": {"usage": {"inputTokens": tokens, "outputTokens": 10}}}}
    said = [{"type": "assistant.message", "data": {"content": t}} for t in ("Let me look.", text)]
    return jsonl(*said, {"type": "result", "sessionId": session, "exitCode": 0}), json.dumps(usage)


EACH = pytest.mark.parametrize(
    ("module", "printed"),
    [(gemini, gemini_output), (opencode, opencode_output), (copilot, copilot_output)],
    ids=["gemini", "opencode", "copilot"],
)


@EACH
@given(text=st.text(min_size=1).filter(str.strip), session=NAME, tokens=COUNT, noise=NOISE)
def test_the_last_answer_is_read_with_its_session(module, printed, text, session, tokens, noise):
    stdout, scratch = printed(text, session, tokens)
    result = module.parse(Output(f"{noise}{stdout}\n{noise}", "Warning: a quota", 0, scratch))
    assert (result.response_text, result.session_id, result.is_error) == (text, session, False)
    assert (result.usage.prompt_tokens, result.usage.completion_tokens) == (tokens, 10)


@EACH
@given(code=st.integers(1, 255), stderr=NAME, answered=st.booleans())
def test_a_non_zero_exit_is_an_error_that_quotes_stderr(module, printed, code, stderr, answered):
    output = Output(printed("Done.", "s1", 1)[0] if answered else "", stderr, code)
    result = with_exit_status("it", module.parse(output), output)
    assert result.is_error
    assert stderr in result.response_text


@pytest.mark.parametrize(
    ("module", "stdout"),
    [
        (gemini, '{"session_id": "s", "response": "", "error": {"message": "Empty stream"}}'),
        (opencode, '{"type": "step_finish", "sessionID": "s", "part": {"reason": "tool-calls"}}'),
        (gemini, "Usage: gemini"),
        (opencode, ""),
        (copilot, '{"type": "assistant.message", "data": {"content": "Half"}}'),
    ],
)
def test_a_failure_with_exit_0_is_an_error(module, stdout):
    assert module.parse(Output(stdout)).error_kind is ErrorKind.FAILED
