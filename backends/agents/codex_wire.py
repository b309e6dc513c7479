"""What Codex's two modes share: the settings of a thread, and the items of a turn."""

from __future__ import annotations

import json
import re
import shlex
import tomllib
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.agents.spec import Context, Json, home, project_notes
from backends.failures import MISSHAPEN, TurnError
from backends.types import Access, ErrorKind, ToolKind, ToolState, ToolStatus, TurnRequest

SESSION_LOST = re.compile(
    r"no rollout found|thread not found|failed to (read|load) (session metadata|thread)"
)
_UNCHECKED_FEATURES = (
    *("hooks", "apps", "plugins", "browser_use", "computer_use"),
    "unified_exec_tty",  # typing into a shell that was allowed once
)
_STATUSES = {
    "completed": ToolStatus.DONE,
    "failed": ToolStatus.FAILED,
    "declined": ToolStatus.FAILED,
}


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home(env) / ".codex")


def provider_keys(env: Mapping[str, str]) -> list[str]:
    """The variables that the user's own model providers take their keys from."""
    providers = _user_tables(env, "model_providers").values()
    return [each["env_key"] for each in providers if "env_key" in each]


def _user_tables(env: Mapping[str, str], section: str) -> dict[str, Json]:
    with suppress(OSError, *MISSHAPEN):  # Codex itself reports a broken file
        tables = tomllib.loads((codex_home(env) / "config.toml").read_text())[section]
        return {name: table for name, table in tables.items() if isinstance(table, dict)}
    return {}


def checked_id(session_id: str) -> str:
    """Given anything but a UUID, Codex would start a new thread and say nothing."""
    try:
        return str(uuid.UUID(session_id))
    except ValueError:
        raise TurnError(f"Codex has no session {session_id}.", ErrorKind.SESSION_LOST) from None


def sandbox(context: Context) -> str:
    if context.request.access is Access.FULL:
        return context.config.permission_mode or "danger-full-access"
    # Under `ask` every call waits for us. In a sandbox, one that was allowed would then fail.
    return "danger-full-access" if context.request.access is Access.ASK else "read-only"


def settings(context: Context) -> dict[str, object]:
    """Below full access, whatever could act or approve without us is switched off."""
    if context.request.access is Access.FULL:
        return {}
    chosen: dict[str, object] = {f"features.{name}": False for name in _UNCHECKED_FEATURES}
    chosen["approvals_reviewer"] = "user"
    if servers := _user_tables(context.env, "mcp_servers"):  # they run outside its sandbox
        asking = context.request.access is Access.ASK
        chosen["mcp_servers"] = {
            name: _always_ask(server) if asking else {"enabled": False}
            for name, server in servers.items()
        }
    if folders := _distrusted(context):
        chosen["projects"] = {str(folder): {"trust_level": "untrusted"} for folder in folders}
    if context.grant is not None:
        chosen["web_search"] = "live" if context.grant.search else "disabled"
    return chosen


def _always_ask(server: Json) -> Json:
    tools = {name: {"approval_mode": "prompt"} for name in server.get("tools", ())}
    return {"default_tools_approval_mode": "prompt", "tools": tools}


def instructions(context: Context) -> str:
    """Codex skips AGENTS.md in a project that is marked as untrusted."""
    request = context.request
    notes = project_notes(request.directory, "AGENTS.md") if _distrusted(context) else ""
    return request.system_prompt + notes


def _distrusted(context: Context) -> list[Path]:
    """The directory and its parents, if any has Codex settings that could allow commands."""
    if context.request.access is Access.FULL:
        return []
    directory = context.request.directory.resolve()
    folders = [directory, *directory.parents]
    own = (codex_home(context.env).resolve(), home(context.env).resolve() / ".codex")
    found = (folder / ".codex" for folder in folders)
    return folders if any(each not in own and each.is_dir() for each in found) else []


def images(request: TurnRequest) -> list[Path]:
    return [each.path for each in request.attachments if each.media_type.startswith("image/")]


def tool_state(item: Json) -> ToolState | None:
    """`exec` spells item types with underscores, and the app server in camel case."""
    status = _STATUSES.get(item.get("status", ""), ToolStatus.RUNNING)
    call = ToolState(id=item["id"], name="", status=status)
    match item["type"].replace("_", "").lower():
        case "commandexecution":
            return command_state(call, item)
        case "filechange":
            changes = item["changes"]
            paths = tuple(path for change in changes for path in _ends(change))
            diff = "".join(map(_diff, changes))
            return replace(call, name="Edit", kind=ToolKind.EDIT, paths=paths, detail=diff)
        case "websearch":
            query = item.get("query") or ""
            return replace(call, name="WebSearch", kind=ToolKind.SEARCH, detail=query)
        case "imageview":
            return replace(call, name="Read", kind=ToolKind.READ, paths=(item["path"],))
        case "mcptoolcall":
            name = f"mcp__{item['server']}__{item['tool']}"
            return replace(call, name=name, detail=json.dumps(item.get("arguments")))
    return None


def command_state(call: ToolState, fields: Json) -> ToolState:
    """Shows the script, without the system shell that Codex wraps around each one."""
    command = fields["command"]
    with suppress(ValueError):
        shell, flag, script = shlex.split(command)
        if flag in ("-c", "-lc") and re.fullmatch(r"(/usr)?/bin/(ba|z|da)?sh", shell):
            command = script
    directory = fields.get("cwd") or ""
    return replace(call, name="Bash", kind=ToolKind.EXECUTE, command=command, directory=directory)


def _ends(change: Json) -> list[str]:
    kind = change.get("kind")
    moved = kind.get("move_path") if isinstance(kind, dict) else None
    return [change["path"], moved] if moved else [change["path"]]


def _diff(change: Json) -> str:
    """For an added or a deleted file, Codex gives the bare content."""
    if not (text := change.get("diff")):
        return ""
    if sign := {"add": "+", "delete": "-"}.get(change["kind"]["type"]):
        lines = text.splitlines()
        span = f"-0,0 +1,{len(lines)}" if sign == "+" else f"-1,{len(lines)} +0,0"
        text = "\n".join([f"@@ {span} @@", *(sign + line for line in lines)])
    ends = _ends(change)
    return f"--- {ends[0]}\n+++ {ends[-1]}\n{text.rstrip()}\n"
