"""From an ACP agent's description of a tool call to its `ToolState`."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from backends.cli.acp.tool_calls import tool_state, with_update
from backends.types import ToolKind


def test_a_description_is_never_taken_for_the_command():
    state = tool_state({"toolCallId": "1", "kind": "execute", "title": "ls"})
    assert (state.kind, state.command) == (ToolKind.OTHER, "")


def test_a_patch_names_every_file_that_it_touches():
    patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: ../b.py\n*** Delete File: c.py\n"
    for raw in (patch, {"patchText": patch}):
        state = tool_state({"toolCallId": "1", "kind": "edit", "rawInput": raw})
        assert (state.paths, state.detail) == (("a.py", "../b.py", "c.py"), patch)


def test_a_search_says_where_it_looks():
    tool_call = {"toolCallId": "1", "name": "Glob", "kind": "search"}
    assert tool_state(tool_call | {"rawInput": {"pattern": "*.py"}}).paths == (".",)
    paths = tool_state(tool_call | {"rawInput": {"pattern": "/srv/*"}}).paths
    assert Path("/srv/*") in map(Path, paths)


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["edit", "execute", "diff", "read"]) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["path", "command", "type", "content", "diff"]), inner)
    ),
    max_leaves=8,
)
FIELDS = st.sampled_from(["kind", "title", "status", "rawInput", "content", "locations", "name"])


@given(st.lists(st.dictionaries(FIELDS, JSON), max_size=3))
def test_any_updates_make_a_well_formed_state(updates):
    tool_call = {"toolCallId": "1"}
    for update in updates:
        tool_call = with_update(tool_call, update)
    state = tool_state(tool_call)
    assert all(isinstance(text, str) for text in (state.name, state.detail, *state.paths))
    assert bool(state.command) == (state.kind is ToolKind.EXECUTE)
