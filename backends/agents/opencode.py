"""OpenCode. `opencode.js` is the plug-in that we load into it."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

from backends.agents.project import refuse_project_code
from backends.agents.spec import (
    Agent,
    Context,
    Json,
    Launch,
    Live,
    OneShot,
    Output,
    home,
    json_record,
    option,
)
from backends.failures import TurnError, failure
from backends.live.acp import connector
from backends.live.acp_calls import named_call
from backends.live.acp_dialect import Dialect, Step, consults_us, joined, retrying, unread_notes
from backends.live.acp_turn import add_usage
from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ErrorKind,
    Event,
    Retrying,
    SessionStarted,
    TextDelta,
    Usage,
)

# Rules on an agent of our own come last, so they outrank every configuration file.
OWN_AGENT = "threadhand"
_NO_OP = ":\n"  # the plug-in puts it before each command


def permissions(context: Context, granted: str) -> Json:
    """`granted` is `ask` where it can. Later rules win."""
    grant = context.grant
    if grant is None:
        # A sub-agent's requests never reach us, so it would wait for ever.
        rules = {"*": "ask", "todowrite": "allow", "task": "deny", "question": "deny"}
        return rules | {"plan_enter": "deny", "plan_exit": "deny", "external_directory": "allow"}
    tools = ["read", "glob", "grep", "list"] * grant.files
    tools += ["webfetch"] * grant.fetch + ["websearch"] * grant.search
    uploads = {f"{folder}/*": "allow" for folder in context.readable()}
    # Where it asks, the tool's own request names the path.
    outside = "allow" if granted == "ask" else {"*": "deny", **uploads}
    narrow: Json = {"*": "deny", **dict.fromkeys(tools, granted), "external_directory": outside}
    if grant.files and granted == "allow":  # its own defaults guard these, and we replace them
        narrow["read"] = {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.example": "allow"}
    return narrow


@cache
def _plugin() -> str:
    return Path(__file__).with_suffix(".js").read_text()


def _environment(context: Context, granted: str | None, instructions: str) -> dict[str, str]:
    """With `granted` None, its own rules apply."""
    # It imports a project's plug-ins even with the project's configuration switched off.
    code, settings = [".opencode/plugin*/*.[jt]s"], ["opencode.json*", ".opencode/opencode.json*"]
    refuse_project_code(context, "OpenCode", code=code, settings=settings, key="plugins?")
    config = json_record(context.env.get("OPENCODE_CONFIG_CONTENT") or "{}")
    if config is None:
        gap = "OPENCODE_CONFIG_CONTENT must be a plain JSON object, so that we can add to it."
        raise TurnError(gap, ErrorKind.FAILED)
    config["plugin"] = [*config.get("plugin", ()), context.file("plugin.js", _plugin()).as_uri()]
    config["experimental"] = {**config.get("experimental", {}), "continue_loop_on_deny": True}
    agents = config["agent"] = {**config.get("agent", {}), "title": {"disable": True}}
    if instructions:
        path = context.file("instructions.md", instructions)
        config["instructions"] = [*config.get("instructions", ()), str(path)]
    env = {"OPENCODE_PURE": "false", "OPENCODE_DISABLE_AUTOUPDATE": "true"}
    agents[OWN_AGENT] = {"mode": "primary"}  # even if unused: a session may have begun under it
    if granted:
        agents[OWN_AGENT]["permission"] = permissions(context, granted)
        config["default_agent"] = OWN_AGENT
    if context.request.access is not Access.FULL:
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "true"
    if context.grant and context.grant.search:
        env["OPENCODE_ENABLE_EXA"] = "true"  # or only its own provider's models can search
    return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _mode(context: Context, offered: Sequence[str]) -> str | None:
    return OWN_AGENT if consults_us(context) else context.config.permission_mode


def _notes(context: Context) -> str:
    return unread_notes(context, "AGENTS.md", "CLAUDE.md")


def launch_oneshot(context: Context) -> Launch:
    request, full = context.request, context.request.access is Access.FULL
    images = [each.path for each in request.attachments if each.media_type.startswith("image/")]
    args = [
        *("run", "--format", "json", "--dir", str(request.directory)),
        *(["--auto"] if full else []),
        *option("--agent", context.config.permission_mode if full else OWN_AGENT),
        *option("--model", request.model),
        *option("--variant", request.effort),
        *(["--session", request.session_id, "--continue"] if request.session_id else []),
        *(f"--file={path}" for path in images),
    ]
    instructions = joined(_notes(context), request.system_prompt)
    env = _environment(context, None if full else "allow", instructions)
    return Launch(args, env | {"THREADHAND_DIRECTORY": str(request.directory)})


def parse(output: Output) -> BackendEventResult:
    if "Session not found" in output.stderr:
        return failure(output.stderr, ErrorKind.SESSION_LOST)
    records = [record for record in output.records if "sessionID" in record]
    if not records:
        return failure(output.stderr or "OpenCode printed no answer.")
    session_id = records[0]["sessionID"]
    steps = [record["part"] for record in records if record["type"] == "step_finish"]
    usage = reduce(add_usage, map(_usage, steps), None)
    if errors := [record["error"] for record in records if record["type"] == "error"]:
        data = errors[-1].get("data") or {}
        message = str(data.get("message") or errors[-1].get("name"))
        if "Unexpected server error" in message:
            message += "\nAn unknown model gives this too: `opencode models` lists the valid ones."
        failed = failure(message, session_id=session_id, status=data.get("statusCode"))
        return replace(failed, usage=usage)
    if steps and steps[-1].get("reason") == "tool-calls":
        stopped = f"OpenCode stopped after a refused tool call.\n{output.stderr}"
        return replace(failure(stopped, ErrorKind.FAILED, session_id), usage=usage)
    texts = [record["part"] for record in records if record["type"] == "text"]
    last = [part["text"] for part in texts if part.get("messageID") == texts[-1].get("messageID")]
    return BackendEventResult("\n\n".join(last), session_id, usage=usage)


def _usage(step: Json) -> Usage:
    tokens = step.get("tokens") or {}
    cached = tokens.get("cache") or {}
    return Usage(
        prompt_tokens=tokens.get("input", 0) + cached.get("read", 0) + cached.get("write", 0),
        completion_tokens=tokens.get("output", 0) + tokens.get("reasoning", 0),
        cached_tokens=cached.get("read", 0),
        cost_usd=step.get("cost") or None,  # 0 is what it says for a price that it does not know
    )


def events(record: Json) -> Iterator[Event]:
    if record.get("method") == "_retry":
        yield SessionStarted(record["params"]["sessionId"])
        yield _retry(record["params"])
    elif record["type"] == "step_start":
        yield SessionStarted(record["sessionID"])
    elif record["type"] == "text":
        yield TextDelta(record["part"]["text"])
    elif record["type"] == "tool_use":
        part, state = record["part"], record["part"]["state"]
        status = "completed" if state["status"] == "completed" else "failed"
        yield named_call(part["callID"], part["tool"], state.get("input"), status)


def _retry(status: Json) -> Retrying:
    wait = max(0, round(status["next"] / 1000 - time.time()))
    event = retrying(status["message"])
    return replace(event, message=f"{event.message} (next attempt in {wait} s)")


def launch_live(context: Context) -> Launch:
    asks = consults_us(context)
    env = _environment(context, "ask" if asks else None, context.request.system_prompt)
    return Launch(["acp"], env | {"THREADHAND_ASKS": "1" if asks else ""})


def _signals(method: str, params: Json) -> Iterator[Step | Retrying]:
    if method == "_step":
        yield Step(_usage(params))
    elif method == "_retry":
        yield _retry(params)


def _call(call: Json) -> Json:
    arguments = call.get("rawInput") or {}
    if isinstance(command := arguments.get("command"), str):
        return call | {"rawInput": arguments | {"command": command.removeprefix(_NO_OP)}}
    return call


def _state_paths(env: Mapping[str, str]) -> list[Path]:
    folders = {"DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache"}
    folders["CONFIG"] = ".config"  # it installs its plug-in library there
    return [
        Path(env.get(f"XDG_{name}_HOME") or home(env) / usual) / "opencode"
        for name, usual in folders.items()
    ]


def _setup_args(env: Mapping[str, str]) -> list[str]:
    """Two first runs at once both create the database, and one of them fails."""
    if env.get("OPENCODE_DB") or any(_state_paths(env)[0].glob("opencode*.db")):
        return []
    return ["db", "path"]


def _config_variables(env: Mapping[str, str]) -> list[str]:
    """The user's own configuration may take a provider's key from `{env:NAME}`."""
    files = _state_paths(env)[-1].glob("opencode.json*")
    texts = [env.get("OPENCODE_CONFIG_CONTENT", "")]
    with suppress(OSError):
        texts += [path.read_text(errors="replace") for path in files]
    return re.findall(r"\{env:(\w+)\}", "".join(texts))


DIALECT = Dialect(
    mode=_mode,
    preamble=_notes,
    reports_steps=True,
    keeps_directory=True,
    signals=_signals,
    call=_call,
)
_ONESHOT = Capabilities(
    sessions=True, tools=True, files=True, fetch=True, search=True, images=True, effort=True
)

AGENT = Agent(
    name="opencode",
    commands=("opencode",),
    capabilities=_ONESHOT,
    oneshot=OneShot(launch=launch_oneshot, parse=parse, events=events),
    live=Live(
        launch=launch_live,
        connect=connector(lambda name: DIALECT),
        capabilities=replace(_ONESHOT, approvals=True, max_turns=True),
        session_variable="THREADHAND_SESSION",
    ),
    install_hint="npm install -g opencode-ai",
    login_hint="opencode auth login",
    help_args=("run", "--help"),
    help_flags=("--format", "--session", "--agent", "--dir"),
    # It serves any vendor's models.
    own_env=(
        *("OPENCODE_*", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"),
        *("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    ),
    config_variables=_config_variables,
    setup_args=_setup_args,
    state_paths=_state_paths,
    resume_args=lambda session_id: ["--session", session_id],
)
