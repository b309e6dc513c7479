"""What an agent can tell us beyond the protocol, in terms that are the same for every agent."""

from __future__ import annotations

from dataclasses import dataclass

from backends.errors import classify
from backends.types import ErrorKind, Event, Retrying, Usage


@dataclass(frozen=True)
class RequestUsage:
    """What one model request used."""

    usage: Usage
    request_id: str = ""  # set where one request may be reported more than once


@dataclass(frozen=True)
class Notice:
    """The agent's own remark, or a sub-agent's, which is about to come as the model's text."""

    text: str


@dataclass(frozen=True)
class Failed:
    """The turn has failed, although the agent will say that it ended well."""

    message: str
    status: int | None = None


@dataclass(frozen=True)
class MessageEnded:
    """The model has finished a message. More may follow, with no call in between."""


@dataclass(frozen=True)
class SubagentStarted:
    call_id: str
    agent_id: str
    task: str


@dataclass(frozen=True)
class SubagentEnded:
    agent_id: str
    succeeded: bool


@dataclass(frozen=True)
class Activity:
    """Whether anything is still at work, from an agent that may answer a prompt before then."""

    is_idle: bool


Signal = (
    Event
    | RequestUsage
    | Notice
    | Failed
    | MessageEnded
    | SubagentStarted
    | SubagentEnded
    | Activity
)


def retrying(message: str, status: int | None = None) -> Retrying:
    """What an agent tries again for no reason that we know, it takes for an outage."""
    kind = classify(message, status)
    return Retrying(
        ErrorKind.UNAVAILABLE if kind is ErrorKind.FAILED else kind, message.strip()[:500]
    )
