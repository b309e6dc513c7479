"""Under `auto`, what stays inside the sandbox runs unasked, and what may leave it does not."""

import asyncio
import json

import pytest

from backends.agents.claude.tools import tool_state
from backends.types import Access, Question, ToolKind, ToolState
from gateway.host.permissions.judge import Rules
from tests.host.permissions.test_gate import Run
from tests.host.scripted import ALLOW, bash

SERVERS = {
    "db.local": {"command": "python", "args": ["server.py"]},
    "docs": {"command": "node"},
    "docs__hosted": {"type": "http", "url": "https://docs.example.com"},
    "jira": {"type": "http", "url": "https://jira.example.com", "command": "true"},
    "claude_ai_Mail": {"command": "true"},
}


def allowed_by(work, name, **rules):
    decision = Rules(**rules).judge(ToolState(id="1", name=name), work, Access.AUTO)
    return decision and decision.by


def test_only_the_tools_of_the_repository_s_local_servers_run_unasked(work):
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": SERVERS}))
    for name in ("mcp__db_local__query", "mcp__docs__find"):
        assert allowed_by(work, name) == "inside the sandbox"
    for name in ("docs__hosted__find", "jira__get", "claude_ai_Mail__send", "docs2__find"):
        assert allowed_by(work, f"mcp__{name}") is None
    assert allowed_by(work, "mcp__jira__get", allow=["mcp__jira"]) == "allow rule mcp__jira"
    assert allowed_by(work, "mcp__docs__find", deny=["mcp__docs"]) == "deny rule mcp__docs"


@pytest.mark.parametrize("isolation", ["remote", "worktree"])
def test_a_subagent_that_would_work_elsewhere_asks(work, isolation):
    call = tool_state("1", "Agent", {"prompt": "Look", "isolation": isolation})
    assert Rules().judge(call, work, Access.AUTO) is None


@pytest.mark.parametrize("text", ["", "[]", '{"mcpServers": 1}', '{"mcpServers": {"docs": 1}}'])
def test_a_broken_list_of_servers_names_none(work, text):
    (work / ".mcp.json").write_text(text)
    assert allowed_by(work, "mcp__docs__find") is None


async def test_the_record_says_why_nobody_was_asked(work):
    run = Run(work, Access.AUTO)
    await run.gate.authorize(bash("1", "make"))
    await run.gate.authorize(ToolState(id="2", name="Read", kind=ToolKind.READ, paths=("a",)))
    await run.gate.observe(bash("3", "make"))
    assert [record.by for record in run.progress.tools] == ["inside the sandbox"] * 3


async def test_a_plan_still_goes_to_a_person(work):
    run = Run(work, Access.AUTO)
    asking = asyncio.create_task(run.gate.authorize(Question("Rewrite it", is_plan=True)))
    [request] = await run.requests(1)
    run.progress.answer(request.id, ALLOW)
    assert (await asking).allowed
