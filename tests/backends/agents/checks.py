"""What the tests of Gemini, OpenCode and Copilot all check, of a launch and of one-shot output."""

import json

from hypothesis import strategies as st

from backends.cli.oneshot import with_exit_status
from backends.cli.spec import Output
from backends.types import Access

NAME = st.from_regex(r"[a-z][a-z0-9_./-]{0,20}", fullmatch=True)
OPTIONAL_NAME = st.none() | NAME
ALLOWED_TOOLS = st.none() | st.lists(
    st.sampled_from(["Read", "Bash", "Write", "WebFetch", "WebSearch"])
)
NARROW_ACCESS = st.sampled_from([Access.NONE, Access.READ_ONLY])
ANSWER = st.text(min_size=1).filter(str.strip)
NOISE = st.sampled_from(["", "Update available\n", "{not json\n", "[1, 2]\n"])
TOKEN_COUNT = st.integers(0, 10**7)
FAILING_EXIT_CODE = st.integers(1, 255)


def value_of(args, flag):
    return args[args.index(flag) + 1] if flag in args else None


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def granted_tools(context, *, files, fetch, search=(), subagents=()):
    """The tools that a narrow access should leave, given the CLI's names for each kind."""
    tools = set()
    if context.read_only_tools.files:
        tools.update(files)
    if context.read_only_tools.fetch:
        tools.update(fetch)
    if context.read_only_tools.search:
        tools.update(search)
    if context.read_only_tools.files and context.config.allowed_tools is None:
        tools.update(subagents)
    return tools


def among_noise(stdout, noise, scratch=""):
    """The output of a good call, with stray lines around it and a warning on stderr."""
    return Output(f"{noise}{stdout}\n{noise}", "Warning: a quota", 0, scratch)


def assert_is_answer(result, text, session, prompt_tokens):
    """Every scripted answer takes 10 tokens to write."""
    assert (result.response_text, result.session_id, result.is_error) == (text, session, False)
    assert (result.usage.prompt_tokens, result.usage.completion_tokens) == (prompt_tokens, 10)


def assert_fails_quoting_stderr(parse, output):
    result = with_exit_status("it", parse(output), output)
    assert result.is_error
    assert output.stderr in result.response_text
