"""How a connection out of a closed sandbox appears in records, on cards and in grants."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from backends.types import ToolKind, ToolState, ToolStatus
from gateway.model.runner import ToolRecord

_TOOL_NAME = "network connection"
_GRANT_PREFIX = "connect to "
_WEB_PORTS = (80, 443)  # one grant covers both, since clients move between them


class Reach(IntEnum):
    """How private an address is. Allowing one level allows the lower ones too."""

    PUBLIC = 0
    PRIVATE = 1
    LOOPBACK = 2

    @property
    def in_words(self) -> str:
        """Empty for a public address. Grants are stored with these words, so they never change."""
        return ("", "on a private network", "on the agent's machine")[self]


@dataclass(frozen=True)
class HostGrant:
    """What a person allows on the card for a host. It is stored as its text."""

    target: str  # from `target_of`
    reach: Reach = Reach.PUBLIC

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for a grant of any other kind."""
        if not text.startswith(_GRANT_PREFIX):
            return None
        target, _, where = text.removeprefix(_GRANT_PREFIX).partition(" ")
        for reach in Reach:
            if reach.in_words == where:
                return cls(target, reach)
        return None

    @property
    def names_port(self) -> bool:
        return ":" in self.target and not self.target.endswith("]")

    def __str__(self) -> str:
        return f"{_GRANT_PREFIX}{self.target} {self.reach.in_words}".rstrip()


def target_of(host: str, port: int) -> str:
    """What one card is about: `host` for the two ports of the web, and else `host:port`."""
    host = f"[{host}]" if ":" in host else host
    return host if port in _WEB_PORTS else f"{host}:{port}"


def connection(
    record_id: str, destination: str, status: ToolStatus, *, command: str = "", points_to: str = ""
) -> ToolState:
    """A connection travels as a tool call, whose one path is its destination.

    `command` is what was running, and `points_to` describes an address that is not public.
    """
    return ToolState(
        id=record_id,
        name=_TOOL_NAME,
        kind=ToolKind.FETCH,
        status=status,
        command=command,
        paths=(destination,),
        detail=points_to,
    )


def is_connection(tool_call: ToolState) -> bool:
    """Whether `connection` made it, so that it is no step of the agent's."""
    return (
        tool_call.name == _TOOL_NAME
        and tool_call.kind is ToolKind.FETCH
        and len(tool_call.paths) == 1
    )


def without_connections(records: Iterable[ToolRecord]) -> list[ToolRecord]:
    """The agent's own tool calls."""
    return [record for record in records if not is_connection(record.call)]
