"""Tool calls as the real CLIs send them, each in a line."""

import json
from dataclasses import replace

import pytest

from backends.types import Folders, ToolKind, ToolState
from gateway.tool_text.steps import in_words

TOP = "/var/lib/threadhand/worktrees/api-0123abcd/" + "slack-C0123ABCD-1700000000-000100" * 2
FOLDERS = Folders(directory=TOP, attachments="/var/lib/threadhand/uploads/0123/t2")


def call(name, kind="other", *paths, detail="", **arguments):
    detail = json.dumps(arguments) if arguments else detail
    return ToolState(
        id=name.lower(), name=name, kind=ToolKind(kind), paths=paths, detail=detail, folders=FOLDERS
    )


@pytest.mark.parametrize(
    ("tool_call", "words"),
    [
        (call("replace", "edit", f"{TOP}/src/app.py"), "Edit src/app.py"),
        (call("question", "edit", "a"), "Edit a"),
        (replace(call("Bash", "execute"), command="echo\nreboot\n"), "Run echo ⏎ reboot"),
        (replace(call("Bash", "execute"), command=f"ls{' ' * 500}; reboot"), "Run ls…"),
        (call("send_message", to="#all"), "Use send_message with to: #all"),
        (call("Edit", "edit", *"abcde"), "Edit a, b and 3 more"),
        (call("Read", "read", f"{FOLDERS.attachments}/a.png"), "Read ‹attachments›/a.png"),
        (call("Read", "read", f"{TOP}/~/a"), "Read ./~/a"),
        (call("Grep", "read", f"{TOP}/src", pattern="TODO"), "Search for TODO in src"),
        (call("Glob", "read", ".", pattern="*.py"), "Find files *.py"),
        (call("WebSearch", "search", query="asyncio"), "Search the web for asyncio"),
        (call("WebFetch", "fetch", detail="https://example.com"), "Fetch https://example.com"),
        (call("TodoWrite", "think", todos=[{"content": "a"}]), "Update its to-do list"),
        (call("ToolSearch", "think", query="select:Monitor"), "Look for a tool"),
        (call("AskUserQuestion", questions=[{}]), "Ask a question"),
        (call("mcp__threadhand__read_chat", detail="{}"), "Read this channel"),
        (call("mcp__threadhand__read_chat", since="2h", thread=""), "Read this channel since 2h"),
        (call("mcp__threadhand__read_chat", thread="17.01"), "Read the thread 17.01"),
        (call("mcp__threadhand__schedule", text="Check CI"), "Propose a schedule: Check CI"),
        (call("Skill", skill="release"), "Use a skill: release"),
        (call("mcp__shop__order", item="tea", n=2), "Use order from shop with item: tea, n: 2"),
        (call("Publish", detail="Push fix to origin.\n a.py | 1 +"), "Push fix to origin."),
    ],
)
def test_in_words(tool_call, words):
    assert in_words(tool_call) == words


def test_a_path_that_is_cut_keeps_its_file_s_name():
    tool_call = call("Read", "read", f"{TOP}/{'folder/' * 30}app.py")
    assert in_words(tool_call, 20) == "Read …/folder/app.py"


@pytest.mark.parametrize("path", [f"{TOP}-old/a", f"{TOP}/../a", "/etc/hosts"])
def test_a_path_outside_stays_whole(path):
    assert in_words(call("Read", "read", path), 500) == f"Read {path}"
