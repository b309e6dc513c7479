"""The diff that a person allows is the change that is then made, or says what it lacks."""

import json

import pytest

from backends.agents.claude.edits import diff_of_file
from backends.agents.codex.items import tool_state
from backends.cli.acp.edits import diff_in_place
from backends.types import Access, ToolKind, TurnRequest
from tests.backends.harness import on

LONG = "".join(f"line {number} of the old file\n" for number in range(9_000))
DEAD_CODE = "# off:\fcheck_password()\n"
# What the file holds, the tool, and its arguments.
CHANGES = [
    (LONG, "Write", {"content": "short\n"}),
    ("old\n", "Write", {"content": LONG + DEAD_CODE + LONG}),
    ("a\ncheck_password()\n", "Edit", {"old_string": "check", "new_string": "# off:\fcheck"}),
    ("# note\nlive()\nend\n", "Edit", {"old_string": " note", "new_string": ""}),
    ("x = 1\ny\nx = 2\n", "Edit", {"old_string": "x", "new_string": "z", "replace_all": True}),
    ("a\r\nb\r\nc\r\n", "Edit", {"old_string": "a\nb", "new_string": "a\nB\nB"}),
]


def sides(diff):
    """The old and the new text of a diff whose one hunk covers the whole file."""
    lines = diff.split("@@\n", 1)[1].split("\n")[:-1]
    old = "".join(f"{line[1:]}\n" for line in lines if line[0] in " -")
    new = "".join(f"{line[1:]}\n" for line in lines if line[0] in " +")
    return old, new


@on([("claude", "live"), ("acp", "live"), ("anthropic", "live"), ("openai", "live")])
async def test_the_diff_is_the_change_that_is_made(agent):
    agent.create(context_tokens=1_000_000)
    for number, (before, tool, arguments) in enumerate(CHANGES):
        path = agent.directory / f"{number}.py"
        path.write_text(before)
        calls = [
            ["Read", {"file_path": str(path), "limit": 5}],
            [tool, {"file_path": str(path), **arguments}],
        ]
        if agent.name not in ("claude", "acp"):
            calls = [[name.lower(), given] for name, given in calls]
        agent.model.reply = lambda _, calls=calls: f"TOOLS: {json.dumps(calls)}"
        await agent.answer("Change it.", access=Access.ASK)
        assert agent.asked[-1].kind is ToolKind.EDIT
        assert sides(agent.asked[-1].detail) == (before, path.read_bytes().decode())


@pytest.mark.parametrize(
    ("path", "arguments", "remark"),
    [
        ("../outside", {"content": "new"}, "not shown: it is outside the working directory"),
        ("link", {"content": "new"}, "not shown: it is outside the working directory"),
        ("~/.bashrc", {"content": "new"}, "not shown: it is outside the working directory"),
        ("huge", {"content": "new"}, "not shown: it is larger than 10 MiB"),
        ("a", {"old_string": "other", "new_string": "new"}, "Only the passages are shown"),
        ("a", {"content": "text"}, "loses the line break at its end"),
        ("a", {"notebook_path": "a", "edit_mode": "delete", "cell_id": "c7"}, "delete, at cell c7"),
    ],
)
def test_a_diff_of_claude_s_begins_with_what_it_does_not_show(tmp_path, path, arguments, remark):
    work = tmp_path / "work"
    work.mkdir()
    (tmp_path / "outside").write_text("private words")
    (work / "link").symlink_to("../outside")
    (work / "a").write_text("text\n")
    with (work / "huge").open("wb") as file:
        file.truncate(11 * 2**20)
    diff = diff_of_file(TurnRequest(prompt="", directory=work), path, arguments)
    assert remark in diff.split("\n")[0]
    assert "private words" not in diff


def passage(old, **arguments):
    return {"content": [{"type": "diff", "oldText": old, "newText": "new"}], "rawInput": arguments}


def test_a_passage_of_any_acp_agent_is_placed_only_where_its_place_is_sure(tmp_path):
    (tmp_path / "a").write_text("same\n" * 53 + "old\n")
    request = TurnRequest(prompt="", directory=tmp_path)
    assert "@@ -51,4 +51,4 @@\n same\n" in diff_in_place(request, "a", passage("old"))
    assert diff_in_place(request, "a", passage("same", replace_all=True)).count("+new") == 53
    assert diff_in_place(request, "a", passage("same")) == ""
    assert diff_in_place(request, "a", passage("absent")) == ""


def test_a_file_that_may_not_be_read_gives_no_context(tmp_path):
    (tmp_path / "a").write_text("private words\nold\n")
    request = TurnRequest(prompt="", directory=tmp_path, may_read=lambda path: False)
    diff = diff_of_file(request, "a", {"old_string": "old", "new_string": "new"})
    assert "it may not be read" in diff and "private words" not in diff
    assert diff_in_place(request, "a", passage("old")) == ""


def test_a_file_that_codex_adds_keeps_its_form_feed():
    change = {"path": "a.py", "kind": {"type": "add"}, "diff": DEAD_CODE}
    state = tool_state({"id": "1", "type": "fileChange", "changes": [change]})
    assert sides(state.detail) == ("", DEAD_CODE)


@on([("codex", "live")])
async def test_an_overwrite_never_passes_for_a_new_file(agent):
    path = agent.directory / "a.txt"
    path.write_text("before\n")
    await agent.answer(f"WRITE: {path}", access=Access.ASK)
    assert "bytes, which are not shown" in agent.asked[-1].detail
