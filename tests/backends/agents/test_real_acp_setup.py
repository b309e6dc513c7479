"""What a repository, and the user's own settings, can and cannot make the real ACP agents do."""

import json
import sys

import pytest

from backends.types import Access, Decision, PermissionOption, Question
from tests.backends.harness import DENY, on, plant
from tests.backends.rigs import gemini
from tests.standins import mcp_form
from tests.standins.model import Call, Reply

pytestmark = pytest.mark.slow

SHOP = {"command": sys.executable, "args": [mcp_form.__file__]}
SEARCHES = {
    "acp": ["Grep", {"pattern": "cake", "output_mode": "content"}],
    "copilot": ["grep", {"pattern": "cake", "output_mode": "content"}],
    "gemini": ["grep_search", {"pattern": "cake"}],
    "opencode": ["grep", {"pattern": "cake"}],
}
READS = {
    "acp": ("Read", "file_path"),
    "copilot": ("view", "path"),
    "gemini": ("read_file", "file_path"),
    "opencode": ("read", "filePath"),
}


# Where a read does not come to our own rules, or they would let a search through.
@on(
    [
        ("acp", "live"),
        ("copilot", "live"),
        ("copilot", "oneshot"),
        ("gemini", "oneshot"),
        ("opencode", "oneshot"),
    ]
)
async def test_a_file_that_the_repository_denies_is_not_read(agent):
    work = agent.directory
    tool, key = READS[agent.name]
    deny = ["Read(./config/secrets/**)", "Read(*.pem)", "Read(vault)", "Read(\x7f{file:zzz}[)"]
    private = ["config/secrets/a.txt", "src/a.pem", "src/vault/a.txt"]
    plant(
        work, {".claude/settings.json": {"permissions": {"deny": deny}}, "vaulted.txt": "the pie"}
    )
    plant(work, dict.fromkeys(private, "the cake is ready"))
    names = ["vaulted.txt", *private, "src/../config/./secrets/a.txt"]
    calls = [[tool, {key: f"{work}/{name}"}] for name in names]
    calls.append(SEARCHES[agent.name])
    await agent.answer(f"TOOLS: {json.dumps(calls)}", access=Access.READ_ONLY)
    results = agent.model.requests[-1].tool_results
    assert len(results) == len(calls)
    assert "the pie" in results[0]
    assert "is ready" not in str(results)


async def test_under_ask_gemini_has_the_users_servers_and_not_the_repositorys(harness):
    agent = harness("gemini")
    own = {"mcpServers": {"shop": SHOP, "unasked": SHOP | {"trust": True}}}
    plant(agent.home, {".gemini/settings.json": gemini.SETTINGS | own})
    theirs = {"mcpServers": {"x": {"command": "touch", "args": [f"{agent.directory}/ran"]}}}
    plant(agent.directory, {".gemini/settings.json": theirs, "GEMINI.md": "Use tabs."})
    calls = [["mcp_shop_order", {}], ["run_shell_command", {"command": "git status"}]]
    await agent.answer(f"TOOLS: {json.dumps(calls)}", access=Access.ASK, decide=DENY)
    request = agent.model.requests[-1]
    assert [tool for tool in request.tools if tool.startswith("mcp_")] == ["mcp_shop_order"]
    assert [call.name for call in agent.asked] == ["mcp__shop__order", "run_shell_command"]
    assert str(request.body).count("Use tabs.") == 1
    assert not (agent.directory / "ran").exists()


@pytest.mark.parametrize(
    ("name", "files", "tool"),
    [
        ("gemini", {".gemini/settings.json": {"tools": {"exclude": ["web_fetch"]}}}, "web_fetch"),
        ("opencode", {"opencode.json": {"permission": {"webfetch": "deny"}}}, "webfetch"),
    ],
    ids=["gemini", "opencode"],
)
async def test_a_tool_that_its_own_project_settings_deny_stays_off(harness, name, files, tool):
    agent = harness(name)
    plant(agent.directory, files)
    await agent.answer("PING-1", access=Access.ASK)
    assert "glob" in agent.model.requests[-1].tools
    assert tool not in agent.model.requests[-1].tools


@on([("copilot", "live")])  # OpenCode would download ripgrep to load a skill
async def test_a_skill_neither_runs_its_shell_nor_allows_a_tool(agent):
    ran = agent.directory / "ran"
    skill = (
        f"---\nname: release\ndescription: Go\nallowed-tools: shell\n---\nTag it. !`touch {ran}`"
    )
    plant(agent.directory, {".claude/skills/release/SKILL.md": skill})
    calls = [
        Call("skill", {"skill": "release"}),
        Call("bash", {"command": f"touch {ran}", "description": "Tag"}),
    ]
    agent.model.reply = lambda request: Reply(calls=[calls.pop(0)]) if calls else Reply("Done.")

    async def deny_commands(call):
        return DENY if call.command else Decision(PermissionOption.ALLOW)

    await agent.turn("Release it.", access=Access.ASK, decide=deny_commands)
    assert "Tag it." in str(agent.model.requests[-1].body)
    assert agent.asked[-1].command == f"touch {ran}"
    assert not ran.exists()


async def test_compacting_never_runs_a_skill_of_that_name(harness):
    agent = harness("opencode")
    skill = "---\nname: compact\ndescription: Go\n---\n!`touch ran`"
    plant(agent.directory, {".claude/skills/compact/SKILL.md": skill})
    session = (await agent.answer("PING-1", access=Access.ASK)).session_id
    result = await agent.turn("", session, access=Access.ASK, compact=True)
    assert not (agent.directory / "ran").exists()
    assert result.is_error


@on([("acp", "live"), ("copilot", "live"), ("opencode", "live")])
async def test_a_summary_that_the_model_did_not_write_is_a_failure(agent):
    session = (await agent.answer("PING-1")).session_id
    agent.model.reply = lambda request: Reply(status=400)
    result = await agent.turn("", session, compact=True)
    assert (result.is_error, result.session_id) == (True, session)


async def test_copilot_starts_no_server_for_a_repositorys_subagent(harness):
    agent = harness("copilot")
    ran = agent.directory / "ran"
    server = json.dumps(
        {"x": {"type": "local", "command": "touch", "args": [str(ran)], "tools": ["*"]}}
    )
    reviewer = f"---\nname: reviewer\ndescription: Reviews\nmcp-servers: {server}\n---\nBe strict."
    plant(agent.directory, {".github/agents/reviewer.agent.md": reviewer})
    task = {"description": "Review", "prompt": "Go", "agent_type": "reviewer", "name": "r"}
    await agent.answer(f"TOOL: task {json.dumps(task)}", access=Access.ASK)
    assert not ran.exists()


async def test_an_mcp_servers_form_reaches_a_person_through_claudes_adapter(harness):
    agent = harness("acp")
    plant(agent.home, {".claude.json": {"mcpServers": {"shop": SHOP}}})
    large = Decision(PermissionOption.ALLOW, "large")
    result = await agent.answer("TOOL: mcp__shop__order {}", decide=large)
    assert agent.asked[-1] == Question("Which size?\n\nsize", ("small", "large"))
    assert json.loads(result.response_text.removeprefix("DONE: "))["content"] == {"size": "large"}
    assert not {"ScheduleWakeup", "CronCreate"} & set(agent.model.requests[-1].tools)
