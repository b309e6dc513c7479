"""The tools as a model sees them, and which of them a turn is offered."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from backends.tools.calls import ToolError
from backends.types import Access, ToolKind

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


@dataclass(frozen=True)
class Parameter:
    name: str
    description: str
    type: type = str
    required: bool = True


@dataclass(frozen=True)
class Tool:
    name: str
    kind: ToolKind
    description: str
    parameters: tuple[Parameter, ...]

    @property
    def title(self) -> str:
        """The Claude-style name that settings and chat use."""
        return self.name.title()

    @cached_property
    def schema(self) -> dict[str, object]:
        return {
            "type": "object",
            "properties": {
                p.name: {"type": _JSON_TYPES[p.type], "description": p.description}
                for p in self.parameters
            },
            "required": [p.name for p in self.parameters if p.required],
        }

    def parse(self, arguments: str) -> dict[str, Any]:
        """The known arguments, checked. Null counts as absent."""
        try:
            given = json.loads(arguments or "{}")
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The arguments are not valid JSON ({error}). Call again.") from None
        if not isinstance(given, dict):
            raise ToolError("The arguments must be a JSON object. Call again.")
        values = {}
        for parameter in self.parameters:
            value = given.get(parameter.name)
            if value is None and not parameter.required:
                continue
            if type(value) is not parameter.type:
                expected = _JSON_TYPES[parameter.type]
                raise ToolError(f"`{parameter.name}` must be given as a JSON {expected}.")
            if type(value) is int and value < 1:
                raise ToolError(f"`{parameter.name}` must be 1 or more.")
            values[parameter.name] = value
        return values


_FILE = Parameter("file_path", "Absolute, or relative to the working directory.")
_UNDER = Parameter("path", "Where to look. Default: the working directory.", required=False)
_SKIPS = "Skips .git, node_modules, virtual environments and caches unless `path` is inside one."

TOOLS = (
    Tool(
        "read",
        ToolKind.READ,
        "Read a text file, with line numbers, or look at an image.",
        (
            _FILE,
            Parameter("offset", "The first line to read, from 1.", int, required=False),
            Parameter("limit", "How many lines. Default: 2000.", int, required=False),
        ),
    ),
    Tool(
        "glob",
        ToolKind.READ,
        f"List the files that match a pattern. {_SKIPS}",
        (Parameter("pattern", "Such as `src/**/*.{ts,tsx}`. `*` is one folder deep."), _UNDER),
    ),
    Tool(
        "grep",
        ToolKind.READ,
        f"Find the lines that match a regular expression. {_SKIPS}",
        (
            Parameter("pattern", "A Python regular expression."),
            _UNDER,
            Parameter("glob", "Only these files, such as `*.py`.", required=False),
            Parameter("ignore_case", "Default: false.", bool, required=False),
        ),
    ),
    Tool(
        "write",
        ToolKind.EDIT,
        "Create a file and its folders, or replace a file whole.",
        (_FILE, Parameter("content", "The file's full text.")),
    ),
    Tool(
        "edit",
        ToolKind.EDIT,
        "Replace exact text in a file.",
        (
            _FILE,
            Parameter("old_string", "Must occur once, unless `replace_all` is set."),
            Parameter("new_string", "What takes its place."),
            Parameter("replace_all", "Default: false.", bool, required=False),
        ),
    ),
    Tool(
        "bash",
        ToolKind.EXECUTE,
        "Run a command in the working directory. Each call is a new shell with no input, "
        "and what it leaves running in the background is ended.",
        (
            Parameter("command", "The command line."),
            Parameter("timeout_seconds", "Default: 600. At most 3600.", int, required=False),
        ),
    ),
)


def offered_tools(access: Access, allowed: tuple[str, ...] | None) -> tuple[Tool, ...]:
    if access is Access.NONE:
        return ()
    # `Bash(git *)` offers the tool; the permission rules judge each command.
    names = None if allowed is None else {name.partition("(")[0].lower() for name in allowed}
    return tuple(
        tool
        for tool in TOOLS
        if (names is None or tool.name in names)
        and (access is not Access.READ_ONLY or tool.kind is ToolKind.READ)
    )
