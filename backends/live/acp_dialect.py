"""Where one ACP agent differs from the next. The defaults are the plain protocol."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from backends.agents.spec import Context, Json, project_notes
from backends.failures import classify
from backends.types import Access, Authorize, ErrorKind, Event, Retrying, Usage


@dataclass(frozen=True)
class Step:
    """What one model request used."""

    usage: Usage


@dataclass(frozen=True)
class Notice:
    """The agent's own remark, which it is about to send again as if it were the model's text."""

    text: str


@dataclass(frozen=True)
class Failed:
    """The turn has failed, although the agent will say that it ended well."""

    message: str
    status: int | None = None


Signal = Event | Step | Notice | Failed


@dataclass(frozen=True, kw_only=True)
class Dialect:
    # More parameters for opening a session. May raise `TurnError`, to refuse the access.
    session: Callable[[Context], Json] = lambda context: {}
    # The mode to work in, given those on offer. The turn fails if it is not among them.
    mode: Callable[[Context, Sequence[str]], str | None] = lambda context, offered: None
    # Session options to set where they exist, by id.
    options: Callable[[Context], Mapping[str, str]] = lambda context: {}
    # Instructions that the agent has no other way to take. They precede the prompt.
    preamble: Callable[[Context], str] = lambda context: context.request.system_prompt
    model_at_launch: bool = False
    keeps_directory: bool = False  # a resumed session works where it began, whatever we say
    takes_our_tools: bool = False
    reports_steps: bool = (
        False  # its usage comes as `Step`s, since its own figures are not per turn
    )
    # What a notification says beyond the protocol, from its method and parameters.
    signals: Callable[[str, Json], Iterable[Signal]] = lambda method, params: ()
    # A tool call with its `name` and `rawInput` put right.
    call: Callable[[Json], Json] = lambda call: call
    # Its own requests, by method.
    requests: Mapping[str, Callable[[Json, Authorize], Awaitable[Json]]] = field(
        default_factory=dict
    )


def consults_us(context: Context) -> bool:
    """Even under `full`, so that deny rules hold, unless the operator chose the agent's mode."""
    return context.request.access is not Access.FULL or not context.config.permission_mode


def retrying(message: str, status: int | None = None) -> Retrying:
    """What an agent tries again for no reason that we know, it takes for an outage."""
    kind = classify(message, status)
    return Retrying(
        ErrorKind.UNAVAILABLE if kind is ErrorKind.FAILED else kind, message.strip()[:500]
    )


def as_text(prompt: str) -> str:
    """Agents run a prompt that starts with a slash as a command, even after spaces."""
    return f"Message: {prompt}" if re.match(r"[\s\ufeff]*[/$]", prompt) else prompt


def joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def unread_notes(context: Context, *names: str) -> str:
    """The first of these files, which an agent skips when kept from the project's settings."""
    grant, request = context.grant, context.request
    if request.access is Access.FULL or (grant is not None and not grant.files):
        return ""
    return next(filter(None, (project_notes(request.directory, n).strip() for n in names)), "")
