"""Warns of allow rules that name an MCP tool which does not exist."""

from __future__ import annotations

from collections.abc import Sequence

from backends.types import ToolState
from gateway.host.permissions.rule import Rule
from gateway.host.tools.server import TeamServer
from gateway.model.checks import Check
from gateway.model.own_tools import CHAT_TOOLS
from gateway.settings import Settings
from gateway.text import nearest

_MISSPELT_SERVER_SIMILARITY = 0.75  # "github" and "gitlab" are less alike than this


def check_rules(settings: Settings, servers: Sequence[TeamServer]) -> list[Check]:
    allow_rules = {"ALLOW_RULES": settings.allow_rules}
    for name, policy in settings.repositories().items():
        if policy.repository:
            allow_rules[f"Repository {name}"] = policy.repository.allow_rules
    of_watches = {f"Watch {key}": watch.tools for key, watch in settings.watches().items()}

    checks = []
    for label, rules in (allow_rules | of_watches).items():
        for rule in map(Rule.parse, rules):
            if doubt := _doubt_about(rule, servers, is_of_watch=label in of_watches):
                checks.append(Check(label, "warn", *doubt))
    return checks


def _doubt_about(
    rule: Rule, servers: Sequence[TeamServer], *, is_of_watch: bool
) -> tuple[str, str] | None:
    """What seems wrong with the rule, and the fix. None if nothing does."""
    tools = [*CHAT_TOOLS, *(tool.full_name for server in servers for tool in server.tools)]
    if rule.kind or any(rule.names(ToolState(id="", name=tool)) for tool in tools):
        return None
    if any(server.problem and rule.may_name_a_tool_of(server.name) for server in servers):
        return None  # its tools are not known

    names = [_server_in(CHAT_TOOLS[0]), *(server.name for server in servers)]
    written = _server_in(rule.tool)
    if written in names:
        meant = nearest(rule.tool, [tool for tool in tools if _server_in(tool) == written])
        fix = f"Did you mean {meant}?" if meant else "Check the tool's name."
        return f"{rule.text} names no tool of {written}", fix

    meant = nearest(written, names, cutoff=_MISSPELT_SERVER_SIMILARITY)
    if not meant and not is_of_watch:  # allow rules often name an agent's own servers
        return None
    fix = f"Did you mean {meant}?" if meant else "Add the server there."
    return (
        f"{rule.text} names no server of MCP_CONFIG_FILE",
        f"{fix} If it is an agent's own server, ignore this.",
    )


def _server_in(tool: str) -> str:
    return tool.removeprefix("mcp__").partition("__")[0]
