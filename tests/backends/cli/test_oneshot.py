"""Properties of the CLIs' pure functions: their flags and their parsers."""

import json
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import Access, BackendAdapterConfig, BackendEventResult, TurnRequest
from backends.answer import compose_answer
from backends.cli.oneshot import with_exit_status
from backends.cli.records import json_records
from backends.cli.spec import LaunchContext, Output
from backends.errors import error_result

REQUIRED = {
    "claude": [
        "-p",
        "--output-format json",
        "--dangerously-skip-permissions",
        "--append-system-prompt-file",
        "--allowedTools",
        "--max-turns 100",
    ],
    "codex": ["exec", "--json", "--dangerously-bypass-approvals-and-sandbox", "--cd"],
    "gemini": ["--output-format json", "--approval-mode yolo"],
    "opencode": ["run", "--format json"],
}
RESUME = {"claude": "--resume", "codex": "resume", "gemini": "--resume", "opencode": "--session"}
WIDE = ("--dangerously", "bypassPermissions", "danger-full-access")

ids = st.uuids().map(str)
words = st.none() | st.from_regex(r"x[a-z0-9.]{1,12}", fullmatch=True)
noise = st.lists(st.sampled_from(["", "Warning: old", "{torn", "[", "42", '{"type": "new"}']))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


def spec(name):
    return import_module(f"backends.agents.{name}.spec").SPEC


@pytest.fixture(scope="module")
def argv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")

    def make(name, mode="oneshot", permission_mode=None, access=Access.FULL, **fields):
        config = BackendAdapterConfig(mode=mode, permission_mode=permission_mode)
        request = TurnRequest(prompt="alice: hi", directory=folder, access=access, **fields)
        context = LaunchContext(config, request, folder, {"HOME": str(folder)})
        return f" {' '.join(getattr(spec(name), mode).launch(context).args)} "

    return make


@pytest.mark.parametrize("name", REQUIRED)
@given(session=st.none() | ids, model=words, system=st.text())
def test_required_flags_are_there_and_the_others_only_when_set(argv, name, session, model, system):
    line = argv(name, session_id=session, model=model, system_prompt=system)
    assert [flag for flag in REQUIRED[name] if f" {flag} " not in line] == []
    for flag, value in ((RESUME[name], session), ("--model", model)):
        assert f" {flag} {value} " in line if value else f" {flag} " not in line


@given(effort=words, mode=words)
def test_effort_and_permission_mode_are_passed_only_when_set(argv, effort, mode):
    claude, codex = (
        argv(name, effort=effort, permission_mode=mode) for name in ("claude", "codex")
    )
    for line, flag, value in (
        (claude, "--effort ", effort),
        (claude, "--permission-mode ", mode),
        (codex, 'model_reasoning_effort="', effort),
        (codex, "--sandbox ", mode),
    ):
        assert f"{flag}{value}" in line if value else flag not in line


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize("mode", ["oneshot", "live"])
@given(access=st.sampled_from(list(Access)[:3]), wanted=st.sampled_from([None, *WIDE[1:]]))
def test_a_permission_mode_never_widens_access(argv, name, mode, access, wanted):
    line = argv(name, mode, wanted, access)
    assert not any(flag in line for flag in WIDE)


@given(session=ids, text=st.text(), as_array=st.booleans(), before=noise, after=noise)
def test_claude_output_is_read_as_an_array_or_an_object(session, text, as_array, before, after):
    result = {"result": text, "type": "result", "subtype": "success"}
    init = {"type": "system", "subtype": "init", "session_id": session}
    printed = [init, result] if as_array else result | {"session_id": session}
    stdout = "\n".join([*before, json.dumps(printed, ensure_ascii=False), *after])
    assert spec("claude").oneshot.parse(Output(stdout)) == BackendEventResult(text, session)


@given(session=ids, texts=st.lists(st.text(), min_size=1), stray=noise)
def test_codex_output_gives_the_thread_and_the_answer(session, texts, stray):
    items = [{"type": "agent_message", "text": text} for text in texts]
    records = [
        {"type": "thread.started", "thread_id": session},
        *({"type": "item.completed", "item": item} for item in items),
        {"type": "error", "message": "only a warning"},
        {"type": "turn.completed"},
    ]
    stdout = "\n".join([*stray, *(json.dumps(each, ensure_ascii=False) for each in records)])
    expected = BackendEventResult(compose_answer(texts), session)
    assert spec("codex").oneshot.parse(Output(stdout)) == expected


@pytest.mark.parametrize("name", REQUIRED)
@given(
    stdout=st.text() | values.map(json.dumps),
    stderr=st.text(st.characters(exclude_categories=["Cc", "Cs"])),
    code=st.integers(-64, 255).filter(bool),
)
def test_a_non_zero_exit_is_an_error_that_quotes_stderr(name, stdout, stderr, code):
    output = Output(stdout, stderr, code)
    for parsed in (spec(name).oneshot.parse(output), BackendEventResult("All good.")):
        result = with_exit_status(name, parsed, output)
        assert result.is_error
        assert stderr.strip() in result.response_text


@given(
    st.lists(st.dictionaries(st.text(), values, max_size=2), max_size=3), st.sampled_from([None, 2])
)
def test_records_are_found_indented_or_not(records, indent):
    assert json_records("\n".join(json.dumps(each, indent=indent) for each in records)) == records


def test_a_record_is_found_after_many_lines_that_only_begin_like_one():
    assert json_records("[\n[info] x\n" * 20_000 + '{"a": 1}') == [{"a": 1}]


def test_an_error_with_half_a_surrogate_pair_can_be_stored():
    assert error_result("no \ud800").response_text == "no \ufffd"
