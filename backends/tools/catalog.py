"""The tools as a model sees them, and which of them it is offered."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from backends.toolbox import ToolListing
from backends.tools.arguments import (
    Arguments,
    BashArguments,
    EditArguments,
    GlobArguments,
    GrepArguments,
    ReadArguments,
    ToolArguments,
    WriteArguments,
)
from backends.tools.calls import ToolError
from backends.types import Access, ToolKind

_Arguments = TypeVar("_Arguments", bound=Arguments, covariant=True)


@dataclass(frozen=True)
class Tool(Generic[_Arguments]):
    name: str
    kind: ToolKind
    description: str
    arguments: type[_Arguments]

    @property
    def title(self) -> str:
        """The Claude-style name that settings and chat use."""
        return self.name.title()

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments, kept short because every request carries it."""
        full = self.arguments.model_json_schema()
        properties = {
            name: {"type": field["type"], "description": field["description"]}
            for name, field in full["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": full.get("required", [])}

    @cached_property
    def listing(self) -> ToolListing:
        return ToolListing(
            name=self.name,
            description=self.description,
            schema=self.schema,
            only_reads=self.kind is ToolKind.READ,
        )

    def parse(self, written: str) -> _Arguments:
        """Checks the arguments that a model wrote. Null and unknown ones count as absent."""
        given = as_object(written)
        present = {name: value for name, value in given.items() if value is not None}
        try:
            return self.arguments.model_validate(present)
        except ValidationError as error:
            raise ToolError(self._first_problem(error)) from None

    def _first_problem(self, error: ValidationError) -> str:
        problem = error.errors()[0]
        name = problem["loc"][0]
        if problem["type"] == "greater_than_equal":
            return f"`{name}` must be {problem['ctx']['ge']} or more."
        json_type = self.schema["properties"][name]["type"]
        return f"`{name}` must be given as a JSON {json_type}."


BuiltInTool = Tool[ToolArguments]


def as_object(written: str) -> dict[str, Any]:
    """The arguments that a model wrote. Raises `ToolError` unless they are a JSON object."""
    try:
        given = json.loads(written or "{}")
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Call again.") from None
    if not isinstance(given, dict):
        raise ToolError("The arguments must be a JSON object. Call again.")
    return given


_SKIPS = "Skips .git, node_modules, virtual environments and caches unless `path` is inside one."

TOOLS: tuple[BuiltInTool, ...] = (
    Tool(
        name="read",
        kind=ToolKind.READ,
        description="Read a text file, with line numbers, or look at an image.",
        arguments=ReadArguments,
    ),
    Tool(
        name="glob",
        kind=ToolKind.READ,
        description=f"List the files that match a pattern. {_SKIPS}",
        arguments=GlobArguments,
    ),
    Tool(
        name="grep",
        kind=ToolKind.READ,
        description=f"Find the lines that match a regular expression. {_SKIPS}",
        arguments=GrepArguments,
    ),
    Tool(
        name="write",
        kind=ToolKind.EDIT,
        description="Create a file and its folders, or replace a file whole.",
        arguments=WriteArguments,
    ),
    Tool(
        name="edit",
        kind=ToolKind.EDIT,
        description="Replace exact text in a file.",
        arguments=EditArguments,
    ),
    Tool(
        name="bash",
        kind=ToolKind.EXECUTE,
        description=(
            "Run a command in the working directory. Each call is a new shell with no input, "
            "and what it leaves running in the background is ended."
        ),
        arguments=BashArguments,
    ),
)


def offered_tools(access: Access, allowed_tools: tuple[str, ...] | None) -> tuple[BuiltInTool, ...]:
    if access is Access.NONE:
        return ()
    tools = list(TOOLS)
    if access is Access.READ_ONLY:
        tools = [tool for tool in tools if tool.kind is ToolKind.READ]
    if allowed_tools is not None:
        # `Bash(git *)` offers the tool; the permission rules judge each command.
        allowed_names = {rule.partition("(")[0].lower() for rule in allowed_tools}
        tools = [tool for tool in tools if tool.name in allowed_names]
    return tuple(tools)
