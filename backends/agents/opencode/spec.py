"""How OpenCode is launched."""

from __future__ import annotations

import json
from dataclasses import replace

from backends.agents.opencode import environment, user_settings
from backends.agents.opencode.acp import DIALECT
from backends.agents.opencode.config import OUR_AGENT, build_config, plugin_file
from backends.agents.opencode.confinement import confinement
from backends.agents.opencode.moving_in import move_in
from backends.agents.opencode.output import events, parse
from backends.agents.opencode.project_code import refuse_plugins
from backends.agents.opencode.rules import rules_for_access
from backends.cli.acp.connection import connector
from backends.cli.call_access import consults_us
from backends.cli.records import Json
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, option
from backends.types import Access, Capabilities


def launch_oneshot(context: LaunchContext) -> Launch:
    refuse_plugins(context)
    request = context.request
    args = ["run", "--format", "json", "--dir", str(request.directory)]
    if request.access is Access.FULL:
        args += ["--auto", *option("--agent", context.config.permission_mode)]
        our_rules = None
    else:
        args += ["--agent", OUR_AGENT]
        our_rules = rules_for_access(context, can_ask=False)
    args += option("--model", request.model)
    args += option("--variant", request.effort)
    if request.session_id:
        args += ["--session", request.session_id, "--continue"]
    for attachment in request.attachments:
        if attachment.is_image:
            args.append(f"--file={attachment.path}")
    for_plugin = {"THREADHAND_DIRECTORY": str(request.directory)}
    if door := context.door:
        server = {"url": door.url, "headers": door.headers}
        for_plugin["THREADHAND_DOOR_SERVER"] = json.dumps(server)
    return Launch(args, _environment(context, our_rules) | for_plugin)


def launch_live(context: LaunchContext) -> Launch:
    refuse_plugins(context)
    asks = consults_us(context)
    our_rules = rules_for_access(context, can_ask=True) if asks else None
    for_plugin = {"THREADHAND_LIVE": "1", "THREADHAND_ASKS": "1" if asks else ""}
    return Launch(["acp"], _environment(context, our_rules) | for_plugin)


def _environment(context: LaunchContext, our_rules: Json | None) -> dict[str, str]:
    env = environment.variables_for_model(context.config, context.request.model)
    env[user_settings.CONTENT_VARIABLE] = json.dumps(build_config(context, our_rules))
    env["THREADHAND_DOOR_MODULE"] = plugin_file(context, "door.js").as_uri()
    env["OPENCODE_PURE"] = "false"  # or it would not load our plug-in
    env["OPENCODE_DISABLE_AUTOUPDATE"] = "true"
    # Background sub-agents would work on after the call, with nobody to ask.
    env["OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS"] = "false"
    if context.request.access is not Access.FULL:
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "true"
    if context.read_only_tools is not None and context.read_only_tools.search:
        env["OPENCODE_ENABLE_EXA"] = "true"  # or only its own provider's models can search
    return env


_ONESHOT_CAPABILITIES = Capabilities(
    sessions=True,
    tools=True,
    files=True,
    fetch=True,
    search=True,
    images=True,
    effort=True,
    supplied_tools=True,
)

SPEC = CliSpec(
    name="opencode",
    commands=("opencode",),
    capabilities=_ONESHOT_CAPABILITIES,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=events),
    live=Live(
        launch=launch_live,
        connect=connector(lambda agent_name: DIALECT),
        capabilities=replace(_ONESHOT_CAPABILITIES, approvals=True, max_turns=True, compact=True),
        session_variable="THREADHAND_SESSION",
    ),
    install_hint="npm install -g opencode-ai",
    login_hint="opencode auth login",
    help_args=("run", "--help"),
    help_flags=("--format", "--session", "--agent", "--dir"),
    own_env=environment.OWN_VARIABLES,
    config_variables=user_settings.config_variables,
    setup_args=environment.setup_args,
    state_paths=environment.state_paths,
    confinement=confinement,
    move_in=move_in,
    resume_args=lambda session_id: ["--session", session_id],
)
