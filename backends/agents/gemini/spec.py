"""Gemini CLI."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator
from dataclasses import replace

from backends.agents.gemini import files
from backends.answer import compose_answer
from backends.cli.acp.connection import connector
from backends.cli.acp.dialect import AcpDialect, consults_us, offers_subagents
from backends.cli.acp.signals import retrying
from backends.cli.acp.tool_calls import content_text
from backends.cli.project import denied_names
from backends.cli.records import Json, json_records
from backends.cli.spec import (
    CliSpec,
    Launch,
    LaunchContext,
    Live,
    OneShot,
    Output,
    PromptDelivery,
    option,
)
from backends.errors import CallError, error_result
from backends.text import paragraphs
from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ContextFill,
    ErrorKind,
    Retrying,
    Usage,
)

_FILES = ["read_file", "list_directory", "glob", "grep_search"]
# Plan mode ends by switching approvals off, and a sub-agent's requests never reach us.
_UNSUPERVISED = ["enter_plan_mode", "exit_plan_mode", "invoke_agent", "codebase_investigator"]
# Another one may be a remote agent, or bring MCP servers along.
_OWN_SUBAGENTS = '"agent_name":"(codebase_investigator|generalist)"'
_BOOKKEEPING = ["update_topic", "write_todos"]
# What it reads of a repository's set-up by itself, in a folder that it trusts.
_LOADED = (
    "GEMINI.md",
    "imports of GEMINI.md",
    "nested GEMINI.md",
    "imports of nested GEMINI.md",
    ".agents/skills",
    ".gemini/skills",
)


def policy(context: LaunchContext, granted: str) -> str:
    """Approval modes do not hold, since the model can leave them. Rules do."""
    grant = context.grant
    if grant is None:
        rules = [_rule("*", "ask_user"), _rule(_BOOKKEEPING, "allow"), _rule(_UNSUPERVISED, "deny")]
        # Without a pattern in the rule, it runs `cat` and the rest of its own safe list unasked.
        rules.append(_rule("run_shell_command", "ask_user", "command"))
    else:
        tools = _FILES * grant.files + ["web_fetch"] * grant.fetch
        tools += ["google_web_search"] * grant.search
        rules = [_rule("*", "deny"), _rule(tools, granted)]
        if granted == "allow":
            rules += _rules_with_nobody_to_ask(context)
    rules.append(_rule(files.excluded_tools(context), "deny"))
    return "".join(rules)


def _rule(names: str | list[str], decision: str, pattern: str = "") -> str:
    """A named tool outranks `*`, and a denial the rest. `pattern` matches the arguments' JSON."""
    if not names:
        return ""
    priority = 990 if names == "*" else 992 if decision == "deny" else 991
    fields = {"toolName": names, "decision": decision, "priority": priority, "argsPattern": pattern}
    lines = (f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in fields.items() if v)
    return f"[[rule]]\n{''.join(lines)}"


def _rules_with_nobody_to_ask(context: LaunchContext) -> list[str]:
    """Its sub-agents are held to the same rules, and the repository's denials are among them."""
    rules = []
    if offers_subagents(context):
        rules.append(_rule(["invoke_agent"], "allow", _OWN_SUBAGENTS))
        rules.append(_rule(["complete_task"], "allow"))
    for parts in denied_names(context):
        names = "/.*".join(re.escape(part).replace(r"\*", "[^/]*") for part in parts)
        rules.append(_rule("read_file", "deny", f'["/]{names}["/]'))
    if denied_names(context):
        rules.append(_rule("grep_search", "deny"))  # it would show the denied files
    return rules


def _access(context: LaunchContext, granted: str, ruled: bool) -> list[str]:
    if not ruled:
        return ["--approval-mode", context.config.permission_mode or "yolo"]
    path = str(context.file("policy.toml", policy(context, granted)))
    if "," in path:  # it would be split there, and a missing policy is passed over in silence
        gap = f"Gemini cannot load its rules from {path}. Choose a DATA_DIR without a comma."
        raise CallError(gap, ErrorKind.FAILED)
    # The admin tier outranks the user's own rules, but is ignored where a system policy exists.
    return ["--admin-policy", path, "--policy", path, "--approval-mode", "default"]


def _environment(context: LaunchContext, trusted: bool) -> dict[str, str]:
    """A trusted folder's settings can run commands at start-up, before any rule applies."""
    env = {"GEMINI_CLI_TRUST_WORKSPACE": str(trusted).lower(), "GEMINI_CLI_NO_RELAUNCH": "true"}
    settings = files.folder(context.env) / "settings.json"
    if context.env.get("GEMINI_API_KEY") and not (
        settings.is_file() and b"selectedType" in settings.read_bytes()
    ):
        env["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"  # or it cannot resume a session
    return env


def _servers(context: LaunchContext) -> list[str]:
    """The MCP servers to start under `ask`. It starts none in a folder that it does not trust."""
    servers = files.user_servers(context.env) if context.request.access is Access.ASK else []
    return [] if not servers or files.obstacle_to_trust(context, servers) else servers


def _trusts(context: LaunchContext) -> bool:
    return context.request.access is Access.FULL or bool(_servers(context))


def _uploads(context: LaunchContext, images: bool) -> list[str]:
    """It reads only inside the folders that it was started with."""
    folders = context.readable(images=images)
    return [arg for each in folders for arg in ("--include-directories", str(each))]


def _setup_folder(context: LaunchContext) -> list[str]:
    """In the prompt, the set-up would be added to the history again with every turn."""
    if not (text := context.setup.text(_LOADED)):
        return []
    unimported = re.sub(r"(?<!\S)@", r"\\@", text)  # we have followed the imports already
    return ["--include-directories", str(context.file("GEMINI.md", unimported).parent)]


def literal(text: str) -> str:
    """`@name` would inline a file, `/` runs a command, and a lone word may be a subcommand."""
    escaped, count = re.subn(r"(?<!\\)@(?=[^ \t\r\n])", r"\\@", text)
    if count:
        return f"(Below, read each backslash and at sign as a plain at sign.)\n{escaped}"
    return text if re.match(r"\w+\W*\s+\S", text) else f" {text}"


def launch_oneshot(context: LaunchContext) -> Launch:
    request = context.request
    new = None if request.session_id else str(uuid.uuid4())  # its own comes only at the end
    args = [
        *_access(context, "allow", ruled=request.access is not Access.FULL),
        *_uploads(context, images=True),
        *_setup_folder(context),
        "--skip-trust",  # takes effect after the settings are read, so the folder's stay unread
        *option("--model", request.model),
        *option("--resume", request.session_id),
        *option("--session-id", new),
        *("--output-format", "json"),
    ]
    prompt = literal(paragraphs(request.system_prompt, request.prompt))
    return Launch(args, _environment(context, _trusts(context)), prompt, new)


def parse(output: Output) -> BackendEventResult:
    if "Error resuming session" in output.stderr:
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    records = output.records or json_records(output.stderr)  # an API error is printed there
    record = next((r for r in reversed(records) if "response" in r or "error" in r), None)
    if record is None:
        return error_result(output.stderr or "Gemini printed no answer.")
    session_id = record.get("session_id")
    if error := record.get("error"):
        message, code = str(error.get("message") or error), error.get("code")
        status = code if isinstance(code, int) else None
        return error_result(message, session_id=session_id, status=status)
    models = (record.get("stats") or {}).get("models") or {}
    # It prints only what follows the last call. The rest is in its record of the session.
    messages = json_records(output.transcript)
    earlier = [each.get("content") for each in messages if each.get("toolCalls")]
    passages = [*(text for text in earlier if isinstance(text, str)), record["response"] or ""]
    tokens = (messages[-1].get("tokens") or {}).get("total") if messages else None
    fill = ContextFill(tokens) if tokens else None
    text = compose_answer(passages)
    return BackendEventResult(text, session_id, usage=_usage(models), context=fill)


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


def launch_live(context: LaunchContext) -> Launch:
    access = _access(context, "ask_user", ruled=consults_us(context))
    servers = option("--allowed-mcp-server-names", ",".join(_servers(context)))
    args = [*access, *servers, *_uploads(context, images=False), "--acp"]
    trusted = context.request.access is Access.FULL or bool(servers)
    return Launch(args, _environment(context, trusted))


def _preamble(context: LaunchContext) -> str:
    setup = context.setup.text(_LOADED if _trusts(context) else ())
    return paragraphs(setup, context.request.system_prompt, _missing_servers(context))


def _missing_servers(context: LaunchContext) -> str:
    """So that it can tell people why, when they ask for one."""
    servers = files.user_servers(context.env) if context.request.access is Access.ASK else []
    if not servers or not (obstacle := files.obstacle_to_trust(context, servers)):
        return ""
    return (
        f"The MCP servers {', '.join(servers)} are off here. To start them, Gemini would have to "
        f"trust this folder, and would then apply {obstacle} without asking."
    )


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


def _subagent_task(call: Json) -> str | None:
    return str(call.get("title", "")) if call["name"] == "invoke_agent" else None


DIALECT = AcpDialect(
    preamble=_preamble,
    logins=(),  # logging in one way would delete its login by another
    signals=_signals,
    tool_call=_call,
    subagent_task=_subagent_task,
)
_ONESHOT = Capabilities(
    sessions=True,
    tools=True,
    files=True,
    fetch=True,
    search=True,
    cheap_model="flash",
    strong_model="pro",
)

SPEC = CliSpec(
    name="gemini",
    commands=("gemini",),
    capabilities=_ONESHOT,
    oneshot=OneShot(
        launch=launch_oneshot,
        parse=parse,
        delivery=PromptDelivery.ARGUMENT,
        stderr_events=stderr_events,
        transcript=files.last_turn,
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
    tool_variables=files.server_variables,
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    state_paths=lambda env: [files.folder(env)],
    resume_args=lambda session_id: ["--resume", session_id],
)
