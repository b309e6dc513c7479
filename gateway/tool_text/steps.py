"""One tool call in one line, for status messages, logs and the audit."""

from __future__ import annotations

import re
from dataclasses import dataclass

from backends.types import ToolKind, ToolState
from gateway.model.connections import is_connection
from gateway.model.own_tools import ATTACH_TOOL, READ_CHAT_TOOL, SCHEDULE_TOOL, is_our_push
from gateway.text import one_line, visible, visible_line
from gateway.tool_text.arguments import argument, readable_arguments
from gateway.tool_text.commands import short_command
from gateway.tool_text.paths import cut_path, short_path, with_markers

_SERVER_TOOL = re.compile(r"mcp__(.+?)__(.+)", re.DOTALL)
_LISTING_TOOL = re.compile(r"glob|list\w*|ls", re.IGNORECASE)
_MIN_PATH_CHARS = 40
# The tools that are built into agents: what each does, and the arguments that may name its target.
# A name must match exactly, since some agents would call a tool of a chat server `send_message`.
_BUILT_IN_TOOLS = {
    name: (action, about.split())
    for names, action, about in (
        ("TodoWrite TaskCreate TaskUpdate", "Update its to-do list", ""),
        ("todowrite todo_write write_todos updateTodos updatetodos", "Update its to-do list", ""),
        ("TaskGet TaskList todoread", "Read its to-do list", ""),
        ("ToolSearch", "Look for a tool", ""),
        ("EnterPlanMode enter_plan_mode plan_enter", "Start planning", ""),
        ("ExitPlanMode exit_plan_mode plan_exit", "Propose a plan", ""),
        ("AskUserQuestion ask_user_question ask_user question", "Ask a question", ""),
        ("report_intent update_topic", "Note what it is doing", "intent title"),
        ("Skill skill activate_skill", "Use a skill", "skill name"),
        ("Agent Task agent task", "Start a sub-agent", "description"),
        ("Workflow", "Start several sub-agents", "name description"),
        ("ListAgents list_agents", "List its sub-agents", ""),
        ("SendMessage write_agent", "Write to another agent", "to"),
        ("TaskOutput read_agent read_bash read_background_output", "Check on background work", ""),
        ("list_bash list_background_processes", "List its background work", ""),
        ("TaskStop stop_bash", "Stop background work", ""),
        ("writeStdin write_stdin write_bash", "Type into a running program", ""),
    )
    for name in names.split()
}


@dataclass(frozen=True)
class Step:
    """A tool call as an action and its target, each plain text on one line."""

    action: str  # in the imperative, such as "Edit"
    target: str = ""  # the agent's text, such as "src/app.py"


def in_words(tool_call: ToolState, limit: int = 100) -> str:
    """Plain text, in which the command, the paths or the arguments are cut at `limit`."""
    step = step_of(tool_call, limit)
    return f"{step.action} {step.target}".rstrip()


def destination_of(connection: ToolState) -> str:
    """The host, and what it points to if that is not public."""
    (destination,) = connection.paths
    return f"{destination} ({connection.detail})" if connection.detail else destination


def arguments_of(tool_call: ToolState) -> str:
    return with_markers(readable_arguments(tool_call.detail), tool_call.folders)


def search_pattern(arguments: str) -> str:
    """What a tool call that reads is looking for. Empty if it simply reads."""
    return argument(arguments, "pattern", "search")


def server_and_tool(name: str) -> tuple[str, str] | None:
    """None unless it is the name of an MCP server's tool."""
    named = _SERVER_TOOL.fullmatch(name)
    return (named[1], named[2]) if named else None


def own_action(name: str) -> str:
    """What a tool that is built into an agent does, in the imperative. Empty if it is unknown."""
    return _built_in_tool(name)[0]


def step_of(tool_call: ToolState, limit: int = 100) -> Step:
    def line(text: str) -> str:
        return visible(one_line(text, limit))

    if is_connection(tool_call):
        return Step("Connect to", line(destination_of(tool_call)))
    if is_our_push(tool_call):
        return Step(line(tool_call.detail.partition("\n")[0]) or "Push the changes")
    if tool_call.starts_subagent:
        return Step("Sub-agent", line(arguments_of(tool_call)))
    if tool_call.command:
        command = short_command(tool_call.command, tool_call.folders, tool_call.directory)
        return Step("Run", line(command.strip().replace("\n", " ⏎ ")))

    arguments = arguments_of(tool_call)
    paths = _listed_paths(tool_call, limit)
    if tool_call.name == READ_CHAT_TOOL:
        action, target = _reading_chat(arguments)
        return Step(action, line(target))
    if tool_call.name == SCHEDULE_TOOL:
        text = line(argument(arguments, "text"))
        return Step("Propose a schedule:" if text else "Propose a schedule", text)
    if served := server_and_tool(tool_call.name):
        server, tool = served
        return _using(line(f"{tool} from {server}"), line(_in_a_row(arguments)))
    action, about = _built_in_tool(tool_call.name)
    if action and tool_call.kind in (ToolKind.THINK, ToolKind.OTHER):
        target = line(argument(arguments, *about))
        return Step(f"{action}:" if target else action, target)
    match tool_call.kind:
        case ToolKind.EDIT:
            return Step("Edit", paths)
        case ToolKind.READ:
            return _reading(tool_call, search_pattern(arguments), limit)
        case ToolKind.FETCH:
            return Step("Fetch", line(_in_a_row(arguments)))
        case ToolKind.SEARCH:
            return Step("Search the web for", line(argument(arguments, "query") or arguments))
        case ToolKind.THINK:
            return Step("Draft a plan" if paths else "Think")
        case ToolKind.EXECUTE:
            return Step("Run a command")  # the agent has not yet said which
    return _using(line(tool_call.name), paths or line(_in_a_row(arguments)))


def _using(tool: str, given: str) -> Step:
    return Step(f"Use {tool} with" if given else f"Use {tool}", given)


def _reading(tool_call: ToolState, pattern: str, limit: int) -> Step:
    if tool_call.name == ATTACH_TOOL:
        return Step("Attach", _listed_paths(tool_call, limit))
    only_lists = _LISTING_TOOL.fullmatch(tool_call.name)
    if not pattern:
        return Step("List" if only_lists else "Read", _listed_paths(tool_call, limit))
    sought = visible(one_line(pattern, limit // 2))
    where = _listed_paths(tool_call, limit // 2)
    target = sought if where in ("", ".") else f"{sought} in {where}"
    return Step("Find files" if only_lists else "Search for", target)


def _reading_chat(arguments: str) -> tuple[str, str]:
    def given(name: str) -> str:
        return argument(arguments, name).strip('"')  # an id has these, since it looks like a number

    if thread := given("thread"):
        return "Read the thread", thread
    if since := given("since"):
        return "Read this channel since", since
    return "Read this channel", ""


def _built_in_tool(name: str) -> tuple[str, list[str]]:
    return _BUILT_IN_TOOLS.get(name, ("", []))


def _listed_paths(tool_call: ToolState, limit: int) -> str:
    """As many as fit, each with its file's name."""
    paths = list(dict.fromkeys(short_path(path, tool_call.folders) for path in tool_call.paths))
    shown = paths[: max(1, limit // _MIN_PATH_CHARS)]
    listed = ", ".join(cut_path(visible_line(path), limit // len(shown)) for path in shown)
    return f"{listed} and {len(paths) - len(shown)} more" if len(paths) > len(shown) else listed


def _in_a_row(arguments: str) -> str:
    """The lines of `readable_arguments`, with commas between the arguments."""
    return re.sub(r"\n(?=\S)", ", ", arguments.replace(": |\n", ":\n"))
