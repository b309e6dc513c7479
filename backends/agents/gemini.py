"""Gemini CLI."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from backends.agents.spec import (
    Agent,
    Context,
    Delivery,
    Json,
    Launch,
    Live,
    OneShot,
    Output,
    home,
    json_records,
    option,
)
from backends.failures import TurnError, failure
from backends.live.acp import connector
from backends.live.acp_calls import content_text
from backends.live.acp_dialect import Dialect, consults_us, joined, retrying, unread_notes
from backends.types import Access, BackendEventResult, Capabilities, ErrorKind, Retrying, Usage

_FILES = ["read_file", "list_directory", "glob", "grep_search"]
# Plan mode ends by switching approvals off, and a sub-agent's requests never reach us.
_UNSUPERVISED = ["enter_plan_mode", "exit_plan_mode", "invoke_agent", "codebase_investigator"]
_BOOKKEEPING = ["update_topic", "write_todos"]
# Without a pattern in the rule, it runs `cat` and the rest of its own safe list unasked.
_EVERY_COMMAND = """\
[[rule]]
toolName = "run_shell_command"
argsPattern = "command"
decision = "ask_user"
priority = 999
"""


def policy(context: Context, granted: str) -> str:
    """Approval modes do not hold, since the model can leave them. Rules do."""
    grant = context.grant
    rules: list[tuple[str | list[str], str]]
    if grant is None:
        rules = [("*", "ask_user"), (_BOOKKEEPING, "allow"), (_UNSUPERVISED, "deny")]
    else:
        tools = _FILES * grant.files + ["web_fetch"] * grant.fetch
        rules = [("*", "deny"), (tools + ["google_web_search"] * grant.search, granted)]
    return _EVERY_COMMAND * (grant is None) + "".join(
        f'[[rule]]\ntoolName = {json.dumps(names)}\ndecision = "{decision}"\npriority = {990 + n}\n'
        for n, (names, decision) in enumerate(rules)
        if names
    )


def _access(context: Context, granted: str, ruled: bool) -> list[str]:
    if not ruled:
        return ["--approval-mode", context.config.permission_mode or "yolo"]
    path = str(context.file("policy.toml", policy(context, granted)))
    if "," in path:  # it would be split there, and a missing policy is passed over in silence
        gap = f"Gemini cannot load its rules from {path}. Choose a DATA_DIR without a comma."
        raise TurnError(gap, ErrorKind.FAILED)
    # The admin tier outranks the user's own rules, but is ignored where a system policy exists.
    return ["--admin-policy", path, "--policy", path, "--approval-mode", "default"]


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home(env)) / ".gemini"


def _environment(context: Context) -> dict[str, str]:
    # A trusted folder's settings can run commands at start-up, before any rule applies.
    trusted = context.request.access is Access.FULL
    env = {"GEMINI_CLI_TRUST_WORKSPACE": str(trusted).lower(), "GEMINI_CLI_NO_RELAUNCH": "true"}
    settings = _folder(context.env) / "settings.json"
    if context.env.get("GEMINI_API_KEY") and not (
        settings.is_file() and b"selectedType" in settings.read_bytes()
    ):
        env["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"  # or it cannot resume a session
    return env


def _uploads(context: Context, images: bool) -> list[str]:
    """It reads only inside the folders that it was started with."""
    folders = context.readable(images=images)
    return [arg for each in folders for arg in ("--include-directories", str(each))]


def literal(text: str) -> str:
    """`@name` would inline a file, `/` runs a command, and a lone word may be a subcommand."""
    escaped, count = re.subn(r"(?<!\\)@(?=[^ \t\r\n])", r"\\@", text)
    if count:
        return f"(Below, read each backslash and at sign as a plain at sign.)\n{escaped}"
    return text if re.match(r"\w+\W*\s+\S", text) else f" {text}"


def launch_oneshot(context: Context) -> Launch:
    request = context.request
    new = None if request.session_id else str(uuid.uuid4())  # its own comes only at the end
    args = [
        *_access(context, "allow", ruled=request.access is not Access.FULL),
        *_uploads(context, images=True),
        "--skip-trust",  # takes effect after the settings are read, so the folder's stay unread
        *option("--model", request.model),
        *option("--resume", request.session_id),
        *option("--session-id", new),
        *("--output-format", "json"),
    ]
    prompt = literal(joined(request.system_prompt, request.prompt))
    return Launch(args, _environment(context), prompt, new)


def parse(output: Output) -> BackendEventResult:
    if "Error resuming session" in output.stderr:
        return failure(output.stderr, ErrorKind.SESSION_LOST)
    records = output.records or json_records(output.stderr)  # an API error is printed there
    record = next((r for r in reversed(records) if "response" in r or "error" in r), None)
    if record is None:
        return failure(output.stderr or "Gemini printed no answer.")
    session_id = record.get("session_id")
    if error := record.get("error"):
        message, code = str(error.get("message") or error), error.get("code")
        status = code if isinstance(code, int) else None
        return failure(message, session_id=session_id, status=status)
    models = (record.get("stats") or {}).get("models") or {}
    return BackendEventResult(record["response"] or "", session_id, usage=_usage(models))


def _usage(models: Json) -> Usage | None:
    def total(*names: str) -> int:
        return sum(each["tokens"].get(name, 0) for each in models.values() for name in names)

    if not models:
        return None
    return Usage(
        prompt_tokens=total("prompt"),
        completion_tokens=total("candidates", "thoughts"),
        cached_tokens=total("cached"),
        model=max(models, key=lambda name: models[name]["tokens"].get("total", 0)),
    )


def stderr_events(line: str) -> Iterator[Retrying]:
    if re.match(r"Attempt \d+ failed", line) and "Max attempts" not in line:
        yield retrying(line)


def launch_live(context: Context) -> Launch:
    access = _access(context, "ask_user", ruled=consults_us(context))
    return Launch([*access, *_uploads(context, images=False), "--acp"], _environment(context))


def _preamble(context: Context) -> str:
    return joined(unread_notes(context, "GEMINI.md"), context.request.system_prompt)


def _signals(method: str, params: Json) -> Iterator[Retrying]:
    update = params.get("update") or {}
    thought = update.get("sessionUpdate") == "agent_thought_chunk"
    if thought and (found := re.match(r"\[Retry \d+/\d+\] (.*)", update["content"]["text"], re.S)):
        yield retrying(found[1])


def _call(call: Json) -> Json:
    """It sends no arguments. The tool's name is in the id, and the rest in fixed phrases."""
    name, title = call["toolCallId"].partition("__")[0], call.get("title", "")
    arguments: Json = {}
    if name == "run_shell_command":
        where = re.match(r"\[in (.*?)\](?: [(\[]|$)", content_text(call), re.S)
        arguments = {"command": title, "cwd": where and where[1]}
    elif name == "list_directory":
        arguments = {"path": title}
    elif name in ("glob", "grep_search"):
        within = re.search(r".*'.* within (.+)", title)
        arguments = {"path": within[1] if within else ".", "search": title}
    elif name == "web_fetch" and title.count("://") == 1 and not title.endswith('..."'):
        arguments = {"url": "".join(re.findall(r'\w+://[^\s"]+', title))}
    return call | {"name": name, "rawInput": arguments}


DIALECT = Dialect(preamble=_preamble, signals=_signals, call=_call)
_ONESHOT = Capabilities(
    sessions=True,
    tools=True,
    files=True,
    fetch=True,
    search=True,
    cheap_model="flash",
    strong_model="pro",
)

AGENT = Agent(
    name="gemini",
    commands=("gemini",),
    capabilities=_ONESHOT,
    oneshot=OneShot(
        launch=launch_oneshot, parse=parse, delivery=Delivery.ARGUMENT, stderr_events=stderr_events
    ),
    live=Live(
        launch=launch_live,
        connect=connector(lambda name: DIALECT),
        capabilities=replace(_ONESHOT, approvals=True, images=True, max_turns=True),
    ),
    install_hint="npm install -g @google/gemini-cli",
    login_hint="Run `gemini` once to log in, or set GEMINI_API_KEY",
    help_flags=("--approval-mode", "--output-format", "--admin-policy", "--acp"),
    own_env=("GEMINI_*", "GOOGLE_*"),
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    state_paths=lambda env: [_folder(env)],
    resume_args=lambda session_id: ["--resume", session_id],
)
