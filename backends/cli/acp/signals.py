"""What an agent can tell us beyond the protocol, in terms that are the same for every agent."""

from __future__ import annotations

from dataclasses import dataclass

from backends.errors import classify
from backends.types import ErrorKind, Event, Retrying, Usage

_MAX_RETRY_MESSAGE_CHARS = 500


@dataclass(frozen=True)
class RequestUsage:
    """What one request to the model used."""

    usage: Usage
    request_id: str = ""  # set where one request may be reported more than once


@dataclass(frozen=True)
class TextToSkip:
    """Text that is about to arrive as if the model had written it, but is no part of the answer.

    It is a remark of the agent's program, or a sub-agent's text.
    """

    text: str


@dataclass(frozen=True)
class Failed:
    """The prompt has failed, although the agent will say that it ended well."""

    message: str
    status: int | None = None


@dataclass(frozen=True)
class MessageEnded:
    """The model has finished a message. More may follow, with no tool call in between."""


@dataclass(frozen=True)
class ServerToolStarted:
    """The tool call that is about to be announced goes to an MCP server."""

    tool_call_id: str
    server: str
    tool: str


@dataclass(frozen=True)
class SubagentStarted:
    tool_call_id: str
    agent_id: str
    task: str


@dataclass(frozen=True)
class SubagentEnded:
    agent_id: str
    succeeded: bool


@dataclass(frozen=True)
class Activity:
    """Says whether the agent is idle. Some agents reply to a prompt while they still work."""

    is_idle: bool


Signal = (
    Event
    | RequestUsage
    | TextToSkip
    | Failed
    | MessageEnded
    | ServerToolStarted
    | SubagentStarted
    | SubagentEnded
    | Activity
)


def retrying(message: str, status: int | None = None) -> Retrying:
    """The event for an agent's retry. A reason that we do not recognise counts as an outage."""
    kind = classify(message, status)
    if kind is ErrorKind.FAILED:
        kind = ErrorKind.UNAVAILABLE
    return Retrying(kind, message.strip()[:_MAX_RETRY_MESSAGE_CHARS])
