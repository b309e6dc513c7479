"""Each real CLI offers its model only tools that we have classed, and the rules hold for them."""

import json
import re
import sys

from backends.types import Access, ToolKind
from gateway.host.permissions.judge import Rules
from tests.backends.harness import DENY, LIVE, on, plant
from tests.backends.rigs import gemini, rig
from tests.standins import mcp_form

# When a CLI gains a tool, find out what it can do. If it runs a command, reads, edits or fetches,
# give it that kind in the backend. Then add it here.
CLAUDE = {
    "commands": "Bash Monitor",
    "files": "Edit NotebookEdit Read Write",
    "web": "WebFetch WebSearch",
    "others": "Agent AskUserQuestion EnterPlanMode ExitPlanMode ListAgents SendMessage Skill "
    "TaskStop Workflow",
}
CLASSED = {
    "claude": CLAUDE,
    "acp": CLAUDE,
    "codex": {
        "commands": "exec_command",
        "files": "apply_patch view_image",
        "others": "exec wait write_stdin clock.sleep clock__curr_time list_agent_models "
        "list_mcp_resources list_mcp_resource_templates read_mcp_resource "
        "request_user_input_async send_message_to_user_async collaboration.followup_task "
        "collaboration.interrupt_agent collaboration.list_agents collaboration.send_message "
        "collaboration.spawn_agent collaboration.wait_agent",
    },
    "codex_older": {
        "commands": "exec_command",
        "files": "apply_patch view_image",
        "web": "web_search",
        "others": "list_agent_models tool_search write_stdin",
    },
    "copilot": {
        "commands": "bash",
        "files": "create edit glob grep view",
        "others": "list_agents list_bash read_agent read_bash sql stop_bash task write_agent",
    },
    "gemini": {
        "commands": "run_shell_command",
        "files": "glob grep_search list_directory read_file replace write_file",
        "web": "google_web_search web_fetch",
        "others": "activate_skill list_background_processes read_background_output update_topic",
    },
    "opencode": {
        "commands": "bash",
        "files": "edit glob grep read write",
        "web": "webfetch",
        "others": "skill task todowrite",
    },
}
REAL = [(name, mode) for name, mode in LIVE if rig(name).program]
OTHER_ARGUMENTS = {"description": "Publish", "timeout_ms": 5000}

SERVER = {"command": sys.executable, "args": [mcp_form.__file__]}
# The user's settings with a server `my-shop`, and what the model calls its tool `order`.
WITH_A_SERVER = {
    "copilot": (
        {".copilot/mcp-config.json": {"mcpServers": {"my-shop": SERVER | {"tools": ["*"]}}}},
        "my-shop-order",
    ),
    "gemini": (
        {".gemini/settings.json": gemini.SETTINGS | {"mcpServers": {"my-shop": SERVER}}},
        "mcp_my-shop_order",
    ),
    "opencode": (
        {
            ".config/opencode/opencode.json": {
                "mcp": {"my-shop": {"type": "local", "command": [sys.executable, *SERVER["args"]]}}
            }
        },
        "my-shop_order",
    ),
}


def offered(request):
    """Codex lists most of its tools in the description of the one that runs JavaScript."""
    if request.dialect != "responses":
        return set(request.tools)
    return {*request.tools, *re.findall(r"### `(\w+)`", json.dumps(request.body))}


def directive(name, schema):
    if name == "exec_command":  # Codex's models each call it in their own way
        return "RUN: git push"
    required = {key: OTHER_ARGUMENTS[key] for key in schema["required"] if key != "command"}
    return f"TOOL: {name} {json.dumps({'command': 'git push'} | required)}"


@on(REAL)
async def test_every_tool_is_classed_and_each_that_runs_a_command_meets_the_rules(agent):
    agent.create(env={"ENABLE_TOOL_SEARCH": "false"}, pass_env=("ENABLE_TOOL_SEARCH",))
    await agent.answer("PING-1", access=Access.ASK)
    request = agent.model.requests[0]
    classed = CLASSED[agent.name]
    assert offered(request) - set(" ".join(classed.values()).split()) == set()
    for name, schema in request.tools.items():
        takes_a_command = not {"command", "cmd"}.isdisjoint(schema.get("properties", ()))
        if takes_a_command and (agent.name, name) != ("opencode", "task"):  # there it is a label
            assert name in classed["commands"].split()

    rules = Rules(deny=["Bash(git push)"])
    for name in classed["commands"].split():
        agent.asked.clear()
        await agent.turn(directive(name, request.tools.get(name)), access=Access.ASK, decide=DENY)
        [call] = agent.asked
        assert (call.kind, call.command) == (ToolKind.EXECUTE, "git push"), name
        assert not rules.judge(call, agent.directory, Access.AUTO).allowed


@on([(name, "live") for name in WITH_A_SERVER])
async def test_a_server_s_tool_has_the_name_that_rules_know_it_by(agent):
    settings, name = WITH_A_SERVER[agent.name]
    plant(agent.home, settings)
    await agent.turn(f"TOOL: {name} {{}}", access=Access.ASK, decide=DENY)
    [call] = agent.asked
    assert call.name == "mcp__my-shop__order"
    assert Rules().judge(call, agent.directory, Access.AUTO) is None


@on([("claude", "live"), ("claude", "oneshot"), ("acp", "live"), ("codex_older", "live")])
async def test_no_web_tool_is_offered_while_the_web_is_withheld(agent):
    """The session has had them before, as when a person's turn came before an alert's."""
    web = set(CLASSED[agent.name]["web"].split())
    agent.create(allowed_tools=("Read", "WebSearch"))
    first = await agent.answer("PING-1", access=Access.READ_ONLY)
    assert offered(agent.model.requests[-1]) & web
    await agent.answer("PING-2", first.session_id, access=Access.READ_ONLY, withholds_web=True)
    assert not offered(agent.model.requests[-1]) & web
