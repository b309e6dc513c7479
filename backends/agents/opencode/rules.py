"""The permission rules that OpenCode is given.

They map each tool's name to an action (`allow`, `ask` or `deny`), or to actions by pattern.
Of the rules that match a tool call, the last one wins, so their order matters.
"""

from __future__ import annotations

from collections.abc import Iterator

from backends.access import ReadOnlyTools
from backends.cli.call_access import offers_subagents
from backends.cli.denied_reads import denied_names
from backends.cli.project import project_files, read_project_settings
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.toolbox import SERVER_NAME

PROJECT_SETTINGS = ("opencode.json*", ".opencode/opencode.json*")
READING_SUBAGENT = "explore"

_ASK_ABOUT_EVERYTHING = {
    "*": "ask",
    "todowrite": "allow",
    "question": "deny",
    "plan_enter": "deny",
    "plan_exit": "deny",
    "external_directory": "allow",  # the tool's own request names the path
}
# OpenCode's own defaults guard these files, and our rules replace those defaults.
_READ_ALL_BUT_ENV_FILES = {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.example": "allow"}


def rules_for_access(context: LaunchContext, *, can_ask: bool) -> Json:
    """The rules that hold it to the access. In one-shot mode it cannot ask."""
    granted = context.read_only_tools
    if granted is None:
        return dict(_ASK_ABOUT_EVERYTHING)
    action = "ask" if can_ask else "allow"
    rules: Json = {"*": "deny"}
    rules |= dict.fromkeys(_granted_tools(granted), action)
    rules |= dict.fromkeys(_supplied_tools(context, can_ask=can_ask), action)
    if can_ask:
        rules["external_directory"] = "allow"  # the tool's own request names the path
    else:
        attachments = {f"{folder}/*": "allow" for folder in context.readable()}
        rules["external_directory"] = {"*": "deny", **attachments}
    if granted.files and not can_ask:
        # The host's rules never see these reads, so OpenCode must hold the repository's denials.
        denied = _denied_paths(context)
        rules["read"] = _READ_ALL_BUT_ENV_FILES | dict.fromkeys(denied, "deny")
        if denied:
            del rules["grep"]  # it would show the denied files
    if offers_subagents(context):
        rules["task"] = {"*": "deny", READING_SUBAGENT: action}
    return rules


def with_project_denials(rules: Json, context: LaunchContext) -> Json:
    """The rules, narrowed by what the project's own settings deny.

    Our rules take the place of the project's, but its denials must still count.
    """
    narrowed = dict(rules)
    default_rule: str | Json = rules.get("*", "ask")
    for tool, project_actions in _project_rules(context):
        our_rule = narrowed.get(tool, default_rule)
        if isinstance(our_rule, dict) or "*" in tool:
            narrowed[tool] = _append_denials(narrowed.get(tool, {}), project_actions)
        else:
            narrowed[tool] = _cap_exceptions(our_rule, project_actions)
    return {tool: _as_bare_action_if_possible(rule) for tool, rule in narrowed.items()}


def project_settings(context: LaunchContext) -> Iterator[Json]:
    """The content of each of the project's files, the nearest first."""
    for path in project_files(context, PROJECT_SETTINGS):
        yield read_project_settings(context, path) or {}


def _granted_tools(granted: ReadOnlyTools) -> list[str]:
    tools = []
    if granted.files:
        tools += ["read", "glob", "grep", "list"]
    if granted.fetch:
        tools.append("webfetch")
    if granted.search:
        tools.append("websearch")
    return tools


def _supplied_tools(context: LaunchContext, *, can_ask: bool) -> list[str]:
    """The names of our tools, as door.js gives them.

    In live mode they are patterns, since sessions with different tools share the same rules.
    """
    if not context.door:
        return []
    if can_ask:
        return [f"{SERVER_NAME}_*", f"t*-{SERVER_NAME}_*"]
    return [f"{SERVER_NAME}_{name}" for name in context.door.tool_names]


def _denied_paths(context: LaunchContext) -> list[str]:
    """Patterns for each denied name: as a file and as a folder, at any depth."""
    patterns = []
    for parts in denied_names(context):
        path = "/*".join(parts)
        patterns += [path, f"{path}/*", f"*/{path}", f"*/{path}/*"]
    return patterns


def _append_denials(our_rule: str | Json, project_actions: Json) -> Json:
    """Our rule, with the project's denials at its end, where they win. Its exceptions are lost."""
    actions = dict(_actions_by_pattern(our_rule))
    for pattern, action in project_actions.items():
        if action == "deny":
            actions.pop(pattern, None)  # or it would keep its earlier place
            actions[pattern] = "deny"
    return actions


def _cap_exceptions(our_action: str, project_actions: Json) -> Json:
    """The project's rule, with each exception to its denials going no further than our action."""
    actions = {"*": our_action}
    for pattern, action in project_actions.items():
        actions[pattern] = "deny" if action == "deny" else our_action
    return actions


def _actions_by_pattern(rule: object) -> Json:
    return rule if isinstance(rule, dict) else {"*": rule}


def _as_bare_action_if_possible(rule: str | Json) -> object:
    """For some tools, OpenCode accepts only a bare action."""
    if isinstance(rule, dict) and list(rule) == ["*"]:
        return rule["*"]
    return rule


def _project_rules(context: LaunchContext) -> Iterator[tuple[str, Json]]:
    """Each tool for which the project denies something, with its actions by pattern."""
    for settings in project_settings(context):
        rules = settings.get("permission")
        if not isinstance(rules, dict):
            continue
        for tool, rule in rules.items():
            if tool == "*":
                continue  # denying every tool only says that those listed after it are all it needs
            actions = _actions_by_pattern(rule)
            if "deny" in actions.values():
                safe_actions = {_inert(pattern): action for pattern, action in actions.items()}
                yield _inert(tool), safe_actions


def _inert(pattern: str) -> str:
    """The pattern with a wildcard for each opening brace.

    In our configuration, OpenCode would replace `{env:NAME}` and `{file:PATH}` with what they name.
    """
    return pattern.replace("{", "?")
