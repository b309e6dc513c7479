"""The card on which people decide whether one of the agent's tool calls may run."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from backends.text import OMISSION_NOTE_PATTERN, paragraphs
from backends.types import Folders, PermissionOption, ToolKind, ToolState
from gateway.hub.output.cards.card_parts import (
    allow_button,
    as_name,
    caveats,
    decision,
    deny_button,
    heading,
    meanings_of_markers,
)
from gateway.model.chat import MAX_FOOTER, Button, Reply
from gateway.model.own_tools import ATTACH_TOOL
from gateway.model.runner import ApprovalRequest, File
from gateway.text import code, escaped, fenced, one_line, visible, visible_line, visible_prose
from gateway.tool_text.arguments import argument, readable_arguments
from gateway.tool_text.commands import short_command
from gateway.tool_text.diffs import is_diff, short_diff
from gateway.tool_text.grants import short_grant
from gateway.tool_text.paths import cut_path, in_prose, short_path
from gateway.tool_text.steps import arguments_of, own_action, search_pattern, server_and_tool

_DETAIL_CHARS = 3_000  # the rest goes into a file
_HEADING_CHARS = 60  # of a command, a path or an address in the first line
_REASON_CHARS = 300
_COVERS = "“Allow for this conversation” covers:"
_OUTSIDE = "outside the workspace"
_ENDS_BOLD = re.compile(r"\*\*|`")  # on some platforms, even inside code
_NEW_FILE = re.compile(r"--- /dev/null\n|--- .*\n\+\+\+ .*\n@@ -0,0 ")


@dataclass(frozen=True)
class _Path:
    shown: str
    is_outside: bool = False
    leads_to: str = ""  # if its name does not say where it ends up


@dataclass(frozen=True)
class _Wish:
    """What the agent wants to do. Whatever `words` cannot show is in the other fields."""

    words: str  # Markdown that follows "May the agent"
    paths: tuple[_Path, ...] = ()  # those that `words` does not show whole
    arguments: str = ""
    diff: str = ""
    explanation: str = ""


def tool_card(
    tool_call: ToolState, request: ApprovalRequest, requester_name: str, approval_id: str
) -> Reply:
    if not tool_call.folders:
        tool_call = replace(tool_call, folders=Folders(directory=request.directory))
    command = short_command(tool_call.command, tool_call.folders, tool_call.directory)
    named = filter(None, tool_call.paths)
    paths = tuple(dict.fromkeys(_path(path, tool_call, request) for path in named))
    wish = _wish(tool_call, command, paths)

    where, how_far = _where(tool_call, request)
    parts = [heading(f"May the agent {wish.words}", requester_name, where) + how_far]
    if tool_call.by_subagent:
        parts.append(f"Asked by its sub-agent {code(one_line(visible(tool_call.by_subagent), 80))}")
    if command:
        parts.append(fenced(visible(command), "sh"))
    parts += [_listed(wish.paths), wish.explanation]

    files = []
    meanings = meanings_of_markers("".join([*parts, wish.arguments]))  # a diff has none of ours
    if detail := visible(wish.diff or wish.arguments):
        parts.append(fenced(detail[:_DETAIL_CHARS], "diff" if wish.diff else ""))
        if len(detail) > _DETAIL_CHARS:
            name = "change.diff" if wish.diff else "call.txt"
            files.append(File(name, detail.encode(), "text/plain"))
            parts.append(_where_the_rest_is(detail, name))
    parts.append(meanings)
    reason = visible_prose(visible(in_prose(tool_call.reason, tool_call.folders)))
    if reason := one_line(reason, _REASON_CHARS):
        parts.append(f"In the agent's own words:\n> {escaped(reason)}")

    buttons = [allow_button(approval_id)]
    footer = ""
    if request.grant:
        action = decision(approval_id, PermissionOption.ALLOW_CONVERSATION)
        buttons.append(Button("Allow for this conversation", action))
        grant = short_grant(request.grant, tool_call)
        footer = f"{_COVERS} {visible_line(grant)}"
        if len(footer) > MAX_FOOTER:  # it would be cut
            parts += [_COVERS, fenced(visible(grant))]
            footer = ""
    buttons.append(deny_button(approval_id))

    names = [where, tool_call.name, tool_call.by_subagent, *tool_call.paths]
    names += [destination for _, destination in request.outside]
    texts = [tool_call.command, readable_arguments(tool_call.detail), tool_call.reason]
    parts += caveats([*names, *texts, request.grant])
    return Reply(paragraphs(*parts), footer, buttons=tuple(buttons), files=tuple(files))


def _wish(tool_call: ToolState, command: str, paths: tuple[_Path, ...]) -> _Wish:
    if tool_call.kind is ToolKind.EDIT and is_diff(tool_call):
        diff = short_diff(tool_call)
        verb = "create" if len(paths) == 1 and _NEW_FILE.match(diff) else "change"
        return replace(_on_files(verb, paths), diff=diff)
    arguments = arguments_of(tool_call)
    if tool_call.kind is ToolKind.EDIT:
        return replace(_on_files("change", paths), arguments=arguments)
    if tool_call.kind is ToolKind.EXECUTE:
        return _Wish(f"run {_in_heading(command) or 'a command'}", paths, arguments)
    if served := server_and_tool(tool_call.name):
        server, tool = served
        return _Wish(f"use the tool {_name(tool)} from {_name(server)}", paths, arguments)
    match tool_call.kind:
        case ToolKind.READ if tool_call.name == ATTACH_TOOL:
            return replace(_on_files("attach", paths), explanation=escaped(visible(arguments)))
        case ToolKind.READ:
            verb = "search" if search_pattern(arguments) else "read"
            return replace(_on_files(verb, paths), arguments=_besides_paths(arguments, tool_call))
        case ToolKind.FETCH if address := _in_heading(arguments):
            return _Wish(f"fetch {address}", paths)
        case ToolKind.FETCH:
            return _Wish("fetch a web page", paths, arguments)
        case ToolKind.SEARCH if query := _in_heading(arguments.removeprefix("query: ")):
            return _Wish(f"search the web for {query}", paths)
        case ToolKind.SEARCH:
            return _Wish("search the web", paths, arguments)
    return _Wish(_use_of_own_tool(tool_call, arguments), paths, arguments)


def _use_of_own_tool(tool_call: ToolState, arguments: str) -> str:
    action = own_action(tool_call.name)
    if not action:
        return f"use {_name(tool_call.name)}"
    elsewhere = {"worktree": " in a separate checkout", "remote": " in the cloud"}
    return action[0].lower() + action[1:] + elsewhere.get(argument(arguments, "isolation"), "")


def _on_files(verb: str, paths: tuple[_Path, ...]) -> _Wish:
    outside = [path for path in paths if path.is_outside]
    if len(paths) != 1:
        how_far = f", {len(outside)} of them {_OUTSIDE}" if outside else ""
        return _Wish(f"{verb} {len(paths)} files{how_far}" if paths else f"{verb} files", paths)
    (path,) = paths
    name = cut_path(path.shown, _HEADING_CHARS)
    words = f"{verb} {'the whole workspace' if name == '.' else as_name(name)}"
    says_all = name == path.shown and not path.leads_to and not _ENDS_BOLD.search(name)
    return _Wish(f"{words}, {_OUTSIDE}" if outside else words, () if says_all else paths)


def _besides_paths(arguments: str, tool_call: ToolState) -> str:
    """Arguments that only repeat a path are left out, and so is an agent's title for them."""
    if tool_call.paths and not re.match(r".+:(?:\s|$)", arguments):
        return ""
    paths = {arguments_of(replace(tool_call, detail=path)) for path in tool_call.paths}
    return "\n".join(
        line
        for line in arguments.split("\n")
        if not (named := re.fullmatch(r"\w*path: (.*)", line, re.IGNORECASE))
        or named[1] not in paths
    )


def _path(path: str, tool_call: ToolState, request: ApprovalRequest) -> _Path:
    shown = short_path(path, tool_call.folders)
    destination = dict(request.outside).get(path)
    if destination is None:
        return _Path(shown)
    return _Path(shown, is_outside=True, leads_to="" if destination == shown else destination)


def _listed(paths: tuple[_Path, ...]) -> str:
    if not any(path.is_outside for path in paths):
        return ", ".join(as_name(path.shown) for path in paths)
    return "\n".join(f"- {as_name(path.shown)}{_how_far(path)}" for path in paths)


def _how_far(path: _Path) -> str:
    if not path.is_outside:
        return ""
    destination = f", which leads to {as_name(path.leads_to)}" if path.leads_to else ""
    return f"{destination}, **{_OUTSIDE}**"


def _where(tool_call: ToolState, request: ApprovalRequest) -> tuple[str, str]:
    """The project, or the folder that a command starts in; and Markdown to follow that."""
    project = request.project or request.directory
    folder = _path(tool_call.directory or ".", tool_call, request)
    if folder.is_outside or folder.shown.startswith(("/", "‹")):
        return folder.shown, _how_far(folder)
    return (project if folder.shown == "." else f"{project}/{folder.shown}"), ""


def _in_heading(text: str) -> str:
    """Empty unless the first line can hold it whole."""
    fits = text and len(text) <= _HEADING_CHARS and text == " ".join(text.split())
    return as_name(text) if fits and not _ENDS_BOLD.search(text) else ""


def _name(text: str) -> str:
    return code(one_line(visible(text), 200))


def _where_the_rest_is(detail: str, file_name: str) -> str:
    for note in OMISSION_NOTE_PATTERN.finditer(detail):
        if note[0].startswith("\n"):  # otherwise it is only quoted, within a line
            return (
                f"That is only the start. **It is too long to show whole:** {code(file_name)} "
                f"has its two ends, with {code(note[0].strip())} between them."
            )
    return f"That is only the start: all of it is in {code(file_name)}."
