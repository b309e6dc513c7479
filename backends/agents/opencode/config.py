"""The configuration that OpenCode is given, in `OPENCODE_CONFIG_CONTENT`."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from backends.agents.opencode.project_code import repositorys_servers
from backends.agents.opencode.rules import READING_SUBAGENT, with_project_denials
from backends.agents.opencode.user_settings import inherited_content
from backends.cli.call_access import offers_subagents
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Access

# OpenCode calls a profile of rules an agent. Rules on an agent of our own come last, so they
# outrank every configuration file.
OUR_AGENT = "threadhand"


def build_config(context: LaunchContext, our_rules: Json | None) -> Json:
    """The operator's configuration, with ours added. Without `our_rules`, their rules apply."""
    config = inherited_content(context.env)
    config["plugin"] = [*config.get("plugin", ()), plugin_file(context, "plugin.js").as_uri()]
    if servers := repositorys_servers(context):
        config["mcp"] = servers | config.get("mcp", {})
    # Without this, a denied tool call ends the answer.
    config["experimental"] = {**config.get("experimental", {}), "continue_loop_on_deny": True}
    config["agent"] = {
        **config.get("agent", {}),
        "title": {"disable": True},  # naming a session costs one more model request
        OUR_AGENT: {"mode": "primary"},  # even if unused now: a session may have begun under it
    }
    _add_instructions(config, context)
    if our_rules is not None:
        _add_rules(config, context, with_project_denials(our_rules, context))
    # The sub-agents that have no rules of ours follow these.
    shared_rules = config.get("permission", {})
    if context.request.access is Access.ASK and isinstance(shared_rules, dict):
        config["permission"] = with_project_denials(shared_rules, context)
    return config


def plugin_file(context: LaunchContext, name: str) -> Path:
    """Writes one of our plug-ins where OpenCode can read it, and returns the path."""
    return context.file(name, _plugin_source(name))


@cache
def _plugin_source(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _add_rules(config: Json, context: LaunchContext, rules: Json) -> None:
    agents = config["agent"]
    agents[OUR_AGENT]["permission"] = rules
    config["default_agent"] = OUR_AGENT
    if offers_subagents(context):
        subagent_rules = rules | {"task": "deny"}
        agents[READING_SUBAGENT] = agents.get(READING_SUBAGENT, {}) | {"permission": subagent_rules}


def _add_instructions(config: Json, context: LaunchContext) -> None:
    setup = context.setup.text(_loaded_by_opencode(context))
    if instructions := paragraphs(setup, context.request.system_prompt):
        path = context.file("instructions.md", instructions)
        config["instructions"] = [*config.get("instructions", ()), str(path)]


def _loaded_by_opencode(context: LaunchContext) -> list[str]:
    """The parts of the repository's set-up that it reads by itself."""
    loaded = ["nested AGENTS.md"]  # along with the first file that it reads in that folder
    if context.read_only_tools is None:
        loaded += [".agents/skills", ".claude/skills"]
    if context.request.access is Access.FULL:
        sources = [instruction.source for instruction in context.setup.instructions]
        loaded.append(".opencode/skills")
        loaded.append("AGENTS.md" if "AGENTS.md" in sources else "CLAUDE.md")
    return loaded
