"""Gemini's dialect of ACP."""

from __future__ import annotations

import re
from collections.abc import Iterator

from backends.agents.gemini import trust
from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import retrying
from backends.cli.acp.tool_calls import as_server_tool, content_text
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Retrying

_RETRY_THOUGHT = re.compile(r"\[Retry \d+/\d+\] (.*)", re.DOTALL)
_COMMAND_DIRECTORY = re.compile(r"\[in (.*?)\](?: [(\[]|$)", re.DOTALL)
_COMMAND_REASON = re.compile(r"\[.*?\] \((.*)\)(?: \[background\])?", re.DOTALL)
_WEB_SEARCH = re.compile(r'Searching the web for: "(.*)"', re.DOTALL)
_SEARCHED_FOLDER = re.compile(r".*'.* within (.+)")
# A server's tool may have `__` in its name. The rest of the id repeats the name, or has no `__`.
_SERVER_TOOL_IN_ID = re.compile(r"(mcp_.+?)__(?:\1|(?!.*__))")
_URL = re.compile(r'\w+://[^\s"]+')


def _preamble(context: LaunchContext) -> str:
    loaded = trust.LOADED_WHEN_TRUSTED if trust.trusts_folder(context) else ()
    return paragraphs(
        context.setup.text(loaded),
        context.request.system_prompt,
        trust.note_on_missing_servers(context),
    )


def _signals(method: str, params: Json) -> Iterator[Retrying]:
    """Finds the retries, which Gemini reports as if they were thoughts of the model's."""
    update = params.get("update") or {}
    if update.get("sessionUpdate") != "agent_thought_chunk":
        return
    if retry := _RETRY_THOUGHT.match(update["content"]["text"]):
        yield retrying(retry[1])


def _tool_call(tool_call: Json) -> Json:
    """Adds the name and the arguments, which Gemini does not send. The id starts with the name."""
    tool_call_id = tool_call["toolCallId"]
    if server_tool := _SERVER_TOOL_IN_ID.match(tool_call_id):
        described = tool_call | {"title": _described_arguments(tool_call)}
        return as_server_tool(described, *_server_and_tool(server_tool[1], tool_call))
    name = tool_call_id.partition("__")[0]
    return tool_call | {"name": name, "rawInput": _arguments(name, tool_call)}


def _server_and_tool(name: str, tool_call: Json) -> tuple[str, str]:
    """Splits `mcp_SERVER_TOOL`. That is a guess, unless a request for permission names both."""
    match tool_call:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}}:
            return str(server), str(tool)
    server, _, tool = name.removeprefix("mcp_").partition("_")
    return server, tool


def _described_arguments(tool_call: Json) -> str:
    """The arguments of an MCP server's tool, which Gemini spreads over the title and content."""
    text = "\n".join(filter(None, [tool_call.get("title"), content_text(tool_call)]))
    if "..." in text or "omitted" in text:
        return f"{text}\n(Gemini shortens long arguments, so this may not be all of them.)"
    return text


def _arguments(name: str, tool_call: Json) -> Json:
    """The arguments, recovered from the fixed phrases in which it describes a tool call."""
    title = tool_call.get("title", "")
    match name:
        case "run_shell_command":
            directory = _COMMAND_DIRECTORY.match(content_text(tool_call))
            reason = _COMMAND_REASON.fullmatch(content_text(tool_call))
            return {
                "command": title,
                "cwd": directory[1] if directory else None,
                "description": reason[1] if reason else None,
            }
        case "google_web_search" if query := _WEB_SEARCH.fullmatch(title):
            return {"query": query[1]}
        case "list_directory":
            return {"path": title}
        case "glob" | "grep_search":
            folder = _SEARCHED_FOLDER.search(title)
            return {"path": folder[1] if folder else ".", "search": title}
        case "web_fetch" if _shows_one_whole_url(title):
            url = _URL.search(title)
            return {"url": url[0] if url else ""}
    return {}


def _shows_one_whole_url(title: str) -> bool:
    """Whether the title has just one URL and is whole. A shortened one may hide another."""
    return title.count("://") == 1 and not title.endswith('..."')


def _subagent_task(tool_call: Json) -> str | None:
    if tool_call["name"] != "invoke_agent":
        return None
    return str(tool_call.get("title", ""))


DIALECT = AcpDialect(
    logins=(),  # logging in one way would delete its login by another
    preamble=_preamble,
    signals=_signals,
    tool_call=_tool_call,
    subagent_task=_subagent_task,
)
