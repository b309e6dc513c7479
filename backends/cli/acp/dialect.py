"""Where one ACP agent differs from the next."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from backends.cli.acp.edits import diff_in_place
from backends.cli.acp.signals import Signal
from backends.cli.call_access import consults_us
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Authorize, Question, TurnRequest

RequestHandler = Callable[[Json, Authorize], Awaitable[Json]]


def _all_instructions(context: LaunchContext) -> str:
    return paragraphs(context.setup.text(), context.request.system_prompt)


def _usual_compact_command(advertised: Sequence[str]) -> str | None:
    for command in ("compact", "compress"):
        if command in advertised:
            return command
    return None


@dataclass(frozen=True, kw_only=True)
class AcpDialect:
    """How one vendor's agent differs from the protocol. The defaults fit one that does not."""

    # Opening a session

    # The ids of the login methods to try when the agent asks. None means those that take a key.
    logins: Sequence[str] | None = None
    # More parameters for opening a session. May raise `CallError`, to refuse the access.
    session_params: Callable[[LaunchContext], Json] = lambda context: {}
    # The mode to work in, given those on offer. The call fails if it is not among them.
    mode: Callable[[LaunchContext, Sequence[str]], str | None] = lambda context, offered: None
    # Values for the session's options, by id. An option that the agent lacks is skipped.
    options: Callable[[LaunchContext], Mapping[str, str]] = lambda context: {}
    # The model and the effort are flags of the process, and not settings of the session.
    model_at_launch: bool = False
    # A resumed session works in the directory where it began, whichever one we name.
    keeps_directory: bool = False

    # Prompting

    # The text to put before a prompt: the instructions that the agent can take in no other way.
    preamble: Callable[[LaunchContext], str] = _all_instructions
    # The command that compacts a session, given the commands that the agent advertises.
    compact: Callable[[Sequence[str]], str | None] = _usual_compact_command
    # What a notification says beyond the protocol, given its method and parameters.
    signals: Callable[[str, Json], Iterable[Signal]] = lambda method, params: ()
    # Count only `RequestUsage` signals, for an agent whose reply does not give one prompt's usage.
    usage_from_signals: bool = False
    # How to answer the requests that the agent adds to the protocol, by method.
    requests: Mapping[str, RequestHandler] = field(default_factory=dict)
    # The method of a request by which it asks for the address and the token of our MCP server.
    door_method: str | None = None

    # Tool calls

    # Corrects the `name` and the `rawInput` of a tool call, where the agent gives them wrongly.
    tool_call: Callable[[Json], Json] = lambda tool_call: tool_call
    # Whether it has yet to say which tool it is calling. Until then, the call is not reported.
    is_unnamed: Callable[[Json], bool] = lambda tool_call: False
    # Whether to deny a tool call without asking anyone, since the access would not hold for it.
    refuses: Callable[[LaunchContext, Json], bool] = lambda context, tool_call: False
    # The diff of an edit of one path, with the file's own lines. If empty, the agent's is shown.
    diff_of_edit: Callable[[TurnRequest, str, Json], str] = diff_in_place
    # The questions that a tool call puts to people. The answers go back with its permission.
    questions: Callable[[Json], Sequence[Question]] = lambda tool_call: ()
    # The task of a tool call that starts a sub-agent. None for any other tool call.
    subagent_task: Callable[[Json], str | None] = lambda tool_call: None
    # The sub-agent behind a tool call or a piece of text: its own id, or the id of the tool call
    # that started it. None for the main agent.
    made_by: Callable[[Json], str | None] = lambda update: None


def asking_mode(context: LaunchContext, offered: Sequence[str]) -> str | None:
    """The mode to work in: `default`, in which most agents ask, or the operator's choice."""
    if not consults_us(context):
        return context.config.permission_mode
    return "default" if "default" in offered else None
