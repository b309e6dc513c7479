"""What both adapters for CLIs do around a call."""

import pytest

from backends import BackendAdapterConfig, BackendError, create_backend
from backends.process.capture import MAX_LOG_BYTES
from backends.types import Access, ErrorKind, LocalProgram, TextDelta, ToolState

both_modes = pytest.mark.parametrize("mode", ["oneshot", "live"])


@both_modes
async def test_huge_lines_and_noise_are_fine_and_the_log_is_bounded(unruly, mode):
    noise = "print('Update available!'); print('[1, 2'); print('7'); send(type='user', message=3)"
    flood = "sys.stderr.write('warning\\n' * 20_000)"
    result = await unruly(mode).answer(f"{noise}; {flood}; say('x' * 9_000_000)")
    assert len(result.response_text) == 9_000_000
    assert "Update available!" in result.raw_log
    assert len(result.raw_log) < MAX_LOG_BYTES + 100


@both_modes
async def test_fields_of_the_wrong_type_reach_nobody_and_spare_the_answer(unruly, mode):
    agent = unruly(mode)
    call = {"type": "tool_use", "id": [], "name": "Bash", "input": {}}
    records = [
        {"type": "assistant", "message": {"content": [call]}},
        {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": 7}}},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1e30}},
        {"type": "control_request"},
        {"type": "control_cancel_request"},
    ]
    ending = "say('a\\ud800', usage={'output_tokens': 10**30})"
    result = await agent.answer(f"[send(**each) for each in {records}]; {ending}")
    assert (result.response_text, result.usage) == ("a\ufffd", None)
    assert agent.seen(ToolState) == agent.seen(TextDelta) == []


@both_modes
async def test_a_result_that_cannot_be_read_is_an_error_that_says_so(unruly, mode):
    result = await unruly(mode).turn("say('x', usage=[1])")
    assert result.is_error and "cannot read" in result.response_text


@pytest.mark.parametrize(
    "asked", [7, {"subtype": "can_use_tool", "tool_name": 7, "tool_use_id": "1", "input": {}}]
)
async def test_a_request_that_cannot_be_read_is_denied(unruly, asked):
    agent = unruly()
    request = f"send(type='control_request', request_id='1', request={asked})"
    result = await agent.answer(f"{request}; say(sys.stdin.readline())")
    assert '"deny"' in result.response_text and not agent.asked


@both_modes
async def test_a_crash_quotes_stderr(unruly, mode):
    result = await unruly(mode).turn("sys.exit('\\x1b[31mthe disk is on fire')")
    assert (result.is_error, result.error_kind) == (True, ErrorKind.FAILED)
    assert "\nthe disk is on fire" in result.response_text


async def test_an_exit_with_no_result_is_an_error(unruly):
    assert (await unruly("oneshot").turn("pass")).is_error


@both_modes
async def test_the_agent_inherits_only_what_it_needs(unruly, mode):
    private = ["SLACK_BOT_TOKEN", "CLAUDECODE", "DATABASE_URL", "OPENAI_API_KEY"]
    env = dict.fromkeys([*private, "NPM_TOKEN"], "1")
    agent = unruly(mode, env=env, pass_env=("NPM_TOKEN", "SLACK_BOT_TOKEN"))
    names = (await agent.answer("say(' '.join(os.environ))")).response_text.split()
    assert {"PATH", "ANTHROPIC_API_KEY", "NPM_TOKEN"} <= set(names)
    assert not set(private) & set(names)


@both_modes
async def test_confine_wraps_the_launch_and_is_told_what_the_agent_needs(unruly, mode):
    calls = []

    def confine(argv, directory, paths):
        calls.append((argv, directory, paths))
        return ["env", "CONFINED=yes", *argv]

    agent = unruly(mode, confine=confine)
    assert (await agent.answer("say(os.environ['CONFINED'])")).response_text == "yes"
    [(argv, directory, paths)] = calls
    system_prompt = argv[argv.index("--append-system-prompt-file") + 1]
    assert directory == agent.directory
    assert agent.home / ".claude" in paths
    assert any(system_prompt.startswith(str(path)) for path in paths)


@both_modes
async def test_a_missing_directory_is_named(unruly, mode, tmp_path):
    result = await unruly(mode).turn("say(1)", directory=tmp_path / "gone")
    assert result.is_error
    assert f"{tmp_path}/gone does not exist" in result.response_text


async def test_one_shot_mode_refuses_to_ask_before_any_work(unruly):
    agent = unruly("oneshot")
    result = await agent.turn("open('ran', 'w')", access=Access.ASK)
    assert "BACKEND_MODE=live" in result.response_text
    assert not (agent.directory / "ran").exists()


@pytest.mark.parametrize(
    ("content", "permissions", "problem"),
    [
        (None, 0, "does not exist"),
        ("#!/bin/sh", 0o644, "is not executable"),
        ("#!/bin/sh\necho usage: frobnicate", 0o755, "does not show --output-format"),
        ("#!/no/such/node", 0o755, "cannot run"),
    ],
)
async def test_validate_names_the_path_and_the_problem(tmp_path, content, permissions, problem):
    path = tmp_path / "agent"
    if content:
        path.write_text(content)
        path.chmod(permissions)
    adapter = create_backend("claude", BackendAdapterConfig(cli_path=str(path)))
    with pytest.raises(BackendError, match=problem) as raised:
        await adapter.validate()
    await adapter.close()
    assert str(path) in str(raised.value)


async def test_validate_says_where_it_looked(tmp_path):
    adapter = create_backend("codex", BackendAdapterConfig(env={"PATH": str(tmp_path)}))
    with pytest.raises(BackendError, match=rf"`codex` was not found on PATH \({tmp_path}\).*npm"):
        await adapter.validate()


@pytest.mark.parametrize(("name", "resume"), [("claude", "--resume"), ("codex", "resume")])
@pytest.mark.slow
async def test_a_real_cli_can_be_inspected_and_handed_over(harness, name, resume):
    adapter = harness(name).adapter
    assert isinstance(adapter, LocalProgram)
    found = await adapter.inspect()
    assert found.path.endswith(name)
    assert name in found.version.lower()
    assert found.logged_in
    assert adapter.resume_command("abc") == [name, resume, "abc"]
