"""The flags that say which tools Copilot has, and which files it may not read."""

from __future__ import annotations

import re

from backends.access import ReadOnlyTools
from backends.cli.call_access import offers_subagents
from backends.cli.denied_reads import denied_reads
from backends.cli.project import project_files, read_project_file
from backends.cli.spec import LaunchContext, option
from backends.toolbox import SERVER_NAME
from backends.types import Access

_SEARCH_TOOLS = ["grep", "rg"]
_SUBAGENT_TOOLS = ["task", "list_agents", "read_agent", "write_agent"]
_TIMER_TOOLS = ["manage_schedule"]  # timers would fire between calls, unseen and uncharged

_SUBAGENT_FILES = (".github/agents/**/*", ".claude/agents/**/*")
_FRONT_MATTER_FENCE = re.compile(r"^---\r?$", re.MULTILINE)
# The key for MCP servers, or any YAML escape, since that could spell the key.
_MAY_NAME_SERVERS = re.compile(r"mcp.?servers|\\[xu\r\n]", re.IGNORECASE)


def unrestricted_flags(context: LaunchContext) -> list[str]:
    """The flags that let Copilot do anything without asking."""
    mode = option("--mode", context.config.permission_mode)
    return [_excluded_tools_flag(context), "--allow-all", *mode]


def restricted_flags(context: LaunchContext) -> list[str]:
    """The flags under which it asks, and under read-only access has only the granted tools."""
    if context.read_only_tools is None:
        return [_excluded_tools_flag(context), *_denied_read_flags(context)]
    withheld = _withheld_tools(context)
    available = [
        tool for tool in _granted_tools(context, context.read_only_tools) if tool not in withheld
    ]
    if context.door:
        available.append(SERVER_NAME)  # all the tools of that server
    # An empty list would mean every tool, and `none` is the name of no tool.
    listed = ",".join(available) or "none"
    return [f"--available-tools={listed}", "--disable-builtin-mcps", *_denied_read_flags(context)]


def _granted_tools(context: LaunchContext, granted: ReadOnlyTools) -> list[str]:
    tools = []
    if granted.files:
        tools += ["view", *_SEARCH_TOOLS, "glob"]
    if granted.fetch:
        tools.append("web_fetch")
    if offers_subagents(context):
        tools += _SUBAGENT_TOOLS
    return tools


def _denied_read_flags(context: LaunchContext) -> list[str]:
    """The flags that deny reads. It reads the workspace unasked, so our rules never see those."""
    flags = []
    for glob in denied_reads(context):
        all_below = f"{glob}/**" if glob.startswith("/") else f"**/{glob}/**"
        flags += [f"--deny-tool=read({glob})", f"--deny-tool=read({all_below})"]
    return flags


def _excluded_tools_flag(context: LaunchContext) -> str:
    return f"--excluded-tools={','.join(_withheld_tools(context))}"


def _withheld_tools(context: LaunchContext) -> list[str]:
    withheld = list(_TIMER_TOOLS)
    if context.request.access is Access.FULL:
        return withheld
    if denied_reads(context):
        withheld += _SEARCH_TOOLS  # they would show the denied files
    if not context.request.runs_repository_code and _a_subagent_has_servers(context):
        withheld += _SUBAGENT_TOOLS  # it would start those servers without asking
    return withheld


def _a_subagent_has_servers(context: LaunchContext) -> bool:
    """Whether one of the sub-agents that the repository defines may name MCP servers."""
    texts = [read_project_file(context, path) for path in project_files(context, _SUBAGENT_FILES)]
    return any(text is None or _may_name_servers(text.lstrip()) for text in texts)


def _may_name_servers(text: str) -> bool:
    # Without its first character the opening fence is none, so the split is at the closing one.
    front_matter = _FRONT_MATTER_FENCE.split(text[1:])[0]
    return bool(_MAY_NAME_SERVERS.search(front_matter))
