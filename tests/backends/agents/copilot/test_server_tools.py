"""Copilot does not say which of its tool calls go to an MCP server, so its titles must."""

import pytest

from backends.agents.copilot.acp import DIALECT
from backends.cli.acp.tool_calls import tool_state, with_update


@pytest.mark.parametrize(
    ("announced", "asked", "arguments", "name"),
    [
        (("a-b-get-item", "read"), ("get-item", "other"), {}, "mcp__a-b__get-item"),
        (("jira-create_issue", "edit"), ("New issue", "other"), {}, "mcp__jira__create_issue"),
        (
            ("Bug", "edit"),
            ("create", "other"),
            {"description": "Bug"},
            "mcp__(unknown)__create",
        ),
        (("git-lfs", "execute"), ("git-lfs", "execute"), {"command": "git-lfs"}, "execute"),
    ],
)
def test_a_server_s_tool_never_passes_for_one_of_its_own(announced, asked, arguments, name):
    tool_call = {"toolCallId": "1", "rawInput": arguments}
    for title, kind in (announced, asked):
        tool_call = with_update(tool_call, {"title": title, "kind": kind})
    assert tool_state(DIALECT.tool_call(tool_call)).name == name
