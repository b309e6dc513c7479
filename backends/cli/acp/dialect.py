"""Where one ACP agent differs from the next. The defaults are the plain protocol."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from backends.cli.acp.signals import Signal
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Access, Authorize, Question


@dataclass(frozen=True, kw_only=True)
class AcpDialect:
    # More parameters for opening a session. May raise `TurnError`, to refuse the access.
    session_params: Callable[[LaunchContext], Json] = lambda context: {}
    # The mode to work in, given those on offer. The turn fails if it is not among them.
    mode: Callable[[LaunchContext, Sequence[str]], str | None] = lambda context, offered: None
    # Session options to set where they exist, by id.
    options: Callable[[LaunchContext], Mapping[str, str]] = lambda context: {}
    # Instructions that the agent has no other way to take. They precede the prompt.
    preamble: Callable[[LaunchContext], str] = lambda context: paragraphs(
        context.setup.text(), context.request.system_prompt
    )
    # The login methods to try when it wants one. None: those that take a key.
    logins: Sequence[str] | None = None
    # The command that compacts a session, given those that it advertises.
    compact: Callable[[Sequence[str]], str | None] = lambda offered: next(
        (name for name in ("compact", "compress") if name in offered), None
    )
    model_at_launch: bool = False
    keeps_directory: bool = False  # a resumed session works where it began, whatever we say
    takes_our_tools: bool = False
    # Its usage comes as `RequestUsage` signals, since its own figures are not per prompt.
    reports_steps: bool = False
    # What a notification says beyond the protocol, from its method and parameters.
    signals: Callable[[str, Json], Iterable[Signal]] = lambda method, params: ()
    # A tool call with its `name` and `rawInput` put right.
    tool_call: Callable[[Json], Json] = lambda call: call
    # Whether a call is denied with nobody asked, since the access would not hold for it.
    refuses: Callable[[LaunchContext, Json], bool] = lambda context, call: False
    # The questions that a call puts to people. The answers go back with its permission.
    questions: Callable[[Json], Sequence[Question]] = lambda call: ()
    # The task of a call that starts a sub-agent. None for any other call.
    subagent_task: Callable[[Json], str | None] = lambda call: None
    # The sub-agent that makes a call, by its own id or by that of the call that started it.
    made_by: Callable[[Json], str | None] = lambda call: None
    # Its own requests, by method.
    requests: Mapping[str, Callable[[Json, Authorize], Awaitable[Json]]] = field(
        default_factory=dict
    )


def consults_us(context: LaunchContext) -> bool:
    """Even under `full`, so that deny rules hold, unless the operator chose the agent's mode."""
    return context.request.access is not Access.FULL or not context.config.permission_mode


def asking_mode(context: LaunchContext, offered: Sequence[str]) -> str | None:
    if not consults_us(context):
        return context.config.permission_mode
    return "default" if "default" in offered else None


def offers_subagents(context: LaunchContext) -> bool:
    """Whether a read-only agent may start them. They are held to the same tools."""
    grant, allowed = context.grant, context.config.allowed_tools
    return bool(grant and grant.files) and (allowed is None or "Agent" in allowed)


def as_text(prompt: str) -> str:
    """Agents run a prompt that starts with a slash as a command, even after spaces."""
    return f"Message: {prompt}" if re.match(r"[\s\ufeff]*[/$!]", prompt) else prompt
