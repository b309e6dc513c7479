"""The permission rules that OpenCode is given. Of those that match a call, the last one wins."""

from __future__ import annotations

from collections.abc import Iterator

from backends.cli.acp.dialect import offers_subagents
from backends.cli.project import denied_names, folders, read_settings
from backends.cli.records import Json
from backends.cli.spec import LaunchContext

SETTINGS = ("opencode.json*", ".opencode/opencode.json*")
READING_SUBAGENT = "explore"


def permissions(context: LaunchContext, granted: str) -> Json:
    """`granted` is `ask` where it can."""
    grant = context.grant
    if grant is None:
        rules = {"*": "ask", "todowrite": "allow", "question": "deny"}
        return rules | {"plan_enter": "deny", "plan_exit": "deny", "external_directory": "allow"}
    tools = ["read", "glob", "grep", "list"] * grant.files
    tools += ["webfetch"] * grant.fetch + ["websearch"] * grant.search
    uploads = {f"{folder}/*": "allow" for folder in context.readable()}
    # Where it asks, the tool's own request names the path.
    outside = "allow" if granted == "ask" else {"*": "deny", **uploads}
    narrow: Json = {"*": "deny", **dict.fromkeys(tools, granted), "external_directory": outside}
    if grant.files and granted == "allow":  # its own defaults guard these, and we replace them
        narrow["read"] = {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.example": "allow"}
        # Our own rules never see these calls. A search would show the denied files.
        for parts in denied_names(context):
            names = "/*".join(parts)
            anywhere = (names, f"{names}/*", f"*/{names}", f"*/{names}/*")
            narrow["read"] |= dict.fromkeys(anywhere, "deny")
            narrow.pop("grep", None)
    if offers_subagents(context):
        narrow["task"] = {"*": "deny", READING_SUBAGENT: granted}
    return narrow


def with_project_denials(rules: Json, context: LaunchContext) -> Json:
    """Our rules take the place of the project's, whose denials must still count."""
    narrowed = dict(rules)
    for tool, theirs in _project_rules(context):
        ours = narrowed.get(tool, rules.get("*", "ask"))
        if isinstance(ours, dict) or "*" in tool:
            denied = {glob: action for glob, action in theirs.items() if action == "deny"}
            earlier = narrowed.get(tool, {})
            earlier = earlier if isinstance(earlier, dict) else {"*": earlier}
            narrowed[tool] = {
                glob: earlier[glob] for glob in earlier if glob not in denied
            } | denied
        else:  # an exception to a denial goes no further than our own rule
            capped = {glob: "deny" if action == "deny" else ours for glob, action in theirs.items()}
            narrowed[tool] = {"*": ours} | capped
    # For some tools it accepts only a bare action.
    return {tool: _bare_if_uniform(rule) for tool, rule in narrowed.items()}


def _bare_if_uniform(rule: str | Json) -> object:
    return rule["*"] if isinstance(rule, dict) and list(rule) == ["*"] else rule


def _project_rules(context: LaunchContext) -> Iterator[tuple[str, Json]]:
    """Each tool that has a denial, with its actions by pattern."""
    for folder in folders(context):
        for path in (path for pattern in SETTINGS for path in folder.glob(pattern)):
            rules = (read_settings(path) or {}).get("permission")
            for tool, rule in rules.items() if isinstance(rules, dict) else ():
                actions = rule if isinstance(rule, dict) else {"*": rule}
                # A denial of every tool only says that those which follow it are all there is.
                if "deny" in actions.values() and tool != "*":
                    yield _plain(tool), {_plain(glob): action for glob, action in actions.items()}


def _plain(glob: str) -> str:
    """In our configuration it would replace `{env:NAME}` and `{file:PATH}` with what they name."""
    return glob.replace("{", "?")
