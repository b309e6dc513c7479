"""How Gemini CLI is launched."""

from __future__ import annotations

import re
import uuid
from dataclasses import replace

from backends.agents.gemini import files, sessions, trust
from backends.agents.gemini.acp import DIALECT
from backends.agents.gemini.confinement import confinement
from backends.agents.gemini.door import door_variables
from backends.agents.gemini.output import parse, stderr_events
from backends.agents.gemini.policy import policy_flags
from backends.cli.acp.connection import connector
from backends.cli.call_access import consults_us
from backends.cli.spec import CliSpec, Launch, LaunchContext, Live, OneShot, PromptDelivery, option
from backends.text import paragraphs
from backends.toolbox import SERVER_NAME
from backends.types import Access, Capabilities

_FILE_REFERENCE = re.compile(r"(?<!\\)@(?=[^ \t\r\n])")
_WORD_AND_MORE = re.compile(r"\w+\W*\s+\S")


def launch_oneshot(context: LaunchContext) -> Launch:
    request = context.request
    # We choose a new session's id, since Gemini would tell us its own only at the end.
    new_session_id = None if request.session_id else str(uuid.uuid4())
    if request.access is Access.FULL:
        args = _approval_mode_flags(context)
    else:
        args = policy_flags(context, can_ask=False)
    args += _attachment_flags(context, images=True)
    args += _setup_flags(context)
    args.append("--skip-trust")  # takes effect after start-up, so the folder's settings stay unread
    args += option("--model", request.model)
    args += option("--resume", request.session_id)
    args += option("--session-id", new_session_id)
    args += ["--output-format", "json"]
    env = _environment(context, trusted=trust.trusts_folder(context))
    return Launch(
        args,
        env=env | door_variables(context, with_token=True),
        prompt=as_literal_text(paragraphs(request.system_prompt, request.prompt)),
        session_id=new_session_id,
    )


def launch_live(context: LaunchContext) -> Launch:
    if consults_us(context):
        args = policy_flags(context, can_ask=True)
    else:
        args = _approval_mode_flags(context)
    # Read once, so that the folder is never trusted without the list of servers that may start.
    servers = trust.servers_to_start(context)
    trusted = context.request.access is Access.FULL or bool(servers)
    if servers and context.door and files.allows_server(context.env, SERVER_NAME):
        servers.append(SERVER_NAME)
    args += option("--allowed-mcp-server-names", ",".join(servers))
    args += _attachment_flags(context, images=False)
    args.append("--acp")
    env = _environment(context, trusted=trusted)
    return Launch(args, env | door_variables(context, with_token=False))


def as_literal_text(prompt: str) -> str:
    """The prompt, changed so that Gemini reads all of it as text.

    `@name` would inline a file, `/` would run a command, and a lone word may be a subcommand.
    A leading space prevents the last two.
    """
    if _FILE_REFERENCE.search(prompt):
        escaped = _FILE_REFERENCE.sub(r"\\@", prompt)
        return f"(Below, read each backslash and at sign as a plain at sign.)\n{escaped}"
    return prompt if _WORD_AND_MORE.match(prompt) else f" {prompt}"


def _approval_mode_flags(context: LaunchContext) -> list[str]:
    return ["--approval-mode", context.config.permission_mode or "yolo"]


def _attachment_flags(context: LaunchContext, *, images: bool) -> list[str]:
    """The flags that add the attachments' folders. Gemini reads only in those it is given."""
    flags = []
    for folder in context.readable(images=images):
        flags += ["--include-directories", str(folder)]
    return flags


def _setup_flags(context: LaunchContext) -> list[str]:
    """Gives it the repository's set-up as a GEMINI.md of our own.

    In the prompt, the set-up would be added to the history again with every call.
    """
    text = context.setup.text(trust.LOADED_WHEN_TRUSTED)
    if not text:
        return []
    without_imports = re.sub(r"(?<!\S)@", r"\\@", text)  # we have followed them already
    folder = context.file("GEMINI.md", without_imports).parent
    return ["--include-directories", str(folder)]


def _environment(context: LaunchContext, *, trusted: bool) -> dict[str, str]:
    env = {
        "GEMINI_CLI_TRUST_WORKSPACE": "true" if trusted else "false",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    if context.env.get("GEMINI_API_KEY") and not files.has_chosen_login(context.env):
        env["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"  # or it cannot resume a session
    return env


_ONESHOT_CAPABILITIES = Capabilities(
    sessions=True,
    tools=True,
    files=True,
    fetch=True,
    search=True,
    supplied_tools=True,
    cheap_model="flash",
    strong_model="pro",
)

SPEC = CliSpec(
    name="gemini",
    commands=("gemini",),
    capabilities=_ONESHOT_CAPABILITIES,
    oneshot=OneShot(
        launch=launch_oneshot,
        parse=parse,
        delivery=PromptDelivery.ARGUMENT,
        stderr_events=stderr_events,
        transcript=sessions.latest_messages,
    ),
    live=Live(
        launch=launch_live,
        connect=connector(lambda agent_name: DIALECT),
        capabilities=replace(_ONESHOT_CAPABILITIES, approvals=True, images=True, max_turns=True),
    ),
    install_hint="npm install -g @google/gemini-cli",
    login_hint="Run `gemini` once to log in, or set GEMINI_API_KEY",
    help_flags=("--approval-mode", "--output-format", "--admin-policy", "--acp"),
    own_env=("GEMINI_*", "GOOGLE_*"),
    tool_variables=files.server_variables,
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    state_paths=lambda env: [files.user_folder(env)],
    confinement=confinement,
    move_in=sessions.move_in,
    resume_args=lambda session_id: ["--resume", session_id],
)
