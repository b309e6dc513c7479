"""The policy file that holds Gemini to an access.

Its approval modes do not hold, since the model can leave them. The rules of a policy do.
"""

from __future__ import annotations

import json
import re
from enum import StrEnum

from backends.access import ReadOnlyTools
from backends.agents.gemini import files
from backends.cli.call_access import offers_subagents
from backends.cli.denied_reads import denied_names
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.toolbox import SERVER_NAME
from backends.types import ErrorKind

_EVERY_TOOL = "*"
_EVERY_SERVER_TOOL = "mcp_*"
_FILE_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
_BOOKKEEPING_TOOLS = ["update_topic", "write_todos"]
# Plan mode ends by switching approvals off, and a sub-agent's requests never reach us.
_UNSUPERVISED_TOOLS = ["enter_plan_mode", "exit_plan_mode", "invoke_agent", "codebase_investigator"]
# Any other sub-agent may be a remote one, or bring MCP servers along.
_BUILT_IN_SUBAGENTS = '"agent_name":"(codebase_investigator|generalist)"'

# Of the rules that match a tool call, the one with the highest priority wins.
_PRIORITY_OF_EVERY_TOOL = 990
_PRIORITY_OF_NAMED_TOOL = 991
_PRIORITY_OF_DENIAL = 992


class PolicyDecision(StrEnum):
    ALLOW = "allow"
    ASK = "ask_user"
    DENY = "deny"


def policy_flags(context: LaunchContext, *, can_ask: bool) -> list[str]:
    """Writes the policy, and returns the flags that load it. In one-shot mode it cannot ask."""
    path = str(context.file("policy.toml", _policy(context, can_ask=can_ask)))
    if "," in path:  # it would be split there, and a missing policy is passed over in silence
        problem = f"Gemini cannot load its rules from {path}. Choose a DATA_DIR without a comma."
        raise CallError(problem, ErrorKind.FAILED)
    # The admin tier outranks the user's own rules, but is ignored where a system policy exists.
    return ["--admin-policy", path, "--policy", path, "--approval-mode", "default"]


def _policy(context: LaunchContext, *, can_ask: bool) -> str:
    granted = context.read_only_tools
    if granted is None:
        rules = [
            _rule(_EVERY_TOOL, PolicyDecision.ASK),
            _rule(_BOOKKEEPING_TOOLS, PolicyDecision.ALLOW),
            _rule(_UNSUPERVISED_TOOLS, PolicyDecision.DENY),
            # Without a pattern in the rule, it runs `cat` and the rest of its safe list unasked.
            _rule("run_shell_command", PolicyDecision.ASK, "command"),
        ]
    elif can_ask:
        rules = [
            _rule(_EVERY_TOOL, PolicyDecision.DENY),
            _rule(_granted_tools(granted), PolicyDecision.ASK),
            # Ours is the only server, since the folder is not trusted. Its tools vary by session.
            _rule([_EVERY_SERVER_TOOL] if context.door else [], PolicyDecision.ASK),
        ]
    else:
        rules = [
            _rule(_EVERY_TOOL, PolicyDecision.DENY),
            _rule(_granted_tools(granted), PolicyDecision.ALLOW),
            _rule(_supplied_tools(context), PolicyDecision.ALLOW),  # they ask for themselves
            *_subagent_rules(context),
            *_denied_read_rules(context),
        ]
    rules.append(_rule(files.excluded_tools(context), PolicyDecision.DENY))
    return "".join(rules)


def _granted_tools(granted: ReadOnlyTools) -> list[str]:
    tools = []
    if granted.files:
        tools += _FILE_TOOLS
    if granted.fetch:
        tools.append("web_fetch")
    if granted.search:
        tools.append("google_web_search")
    return tools


def _supplied_tools(context: LaunchContext) -> list[str]:
    names = context.door.tool_names if context.door else ()
    return [f"mcp_{SERVER_NAME}_{name}" for name in names]


def _subagent_rules(context: LaunchContext) -> list[str]:
    """The rules that allow its built-in sub-agents in one-shot mode. The policy binds them too."""
    if not offers_subagents(context):
        return []
    return [
        _rule(["invoke_agent"], PolicyDecision.ALLOW, _BUILT_IN_SUBAGENTS),
        _rule(["complete_task"], PolicyDecision.ALLOW),
    ]


def _denied_read_rules(context: LaunchContext) -> list[str]:
    """The repository's denied reads as rules, for one-shot mode, where we see no read."""
    rules = []
    for parts in denied_names(context):
        path_pattern = "/.*".join(re.escape(part).replace(r"\*", "[^/]*") for part in parts)
        rules.append(_rule("read_file", PolicyDecision.DENY, f'["/]{path_pattern}["/]'))
    if rules:
        rules.append(_rule("grep_search", PolicyDecision.DENY))  # it would show the denied files
    return rules


def _rule(tools: str | list[str], decision: PolicyDecision, arguments_pattern: str = "") -> str:
    """One rule as TOML, or nothing if it names no tool. The pattern is matched against JSON."""
    if not tools:
        return ""
    fields = {"toolName": tools, "decision": decision, "priority": _priority(tools, decision)}
    if arguments_pattern:
        fields["argsPattern"] = arguments_pattern
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items()]
    return "[[rule]]\n" + "".join(lines)


def _priority(tools: str | list[str], decision: PolicyDecision) -> int:
    if tools == _EVERY_TOOL:
        return _PRIORITY_OF_EVERY_TOOL
    if decision is PolicyDecision.DENY:
        return _PRIORITY_OF_DENIAL
    return _PRIORITY_OF_NAMED_TOOL
