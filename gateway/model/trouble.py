"""A trouble: one part that does not work just now, while the rest is served."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class TroubleKind(StrEnum):
    """The values are stored, and are labels of a metric. Each comment names the subject."""

    PLATFORM = "platform"  # its name
    DELIVERY = "delivery"  # the key of a place whose posts do not go out
    CATCH_UP = "catch_up"  # the key of a place whose history cannot be read
    CHANNEL = "channel"  # the id of a channel whose settings cannot work
    REPOSITORY = "repository"  # the name of one that cannot be worked in
    BACKEND = "backend"  # the name of one that cannot run
    LOGIN = "login"  # the name of a backend whose model's server refuses its login
    FORGE = "forge"  # the address of a server on which pull requests cannot be read
    TOOL_SERVER = "tool_server"  # the name of an MCP server that does not answer
    SOURCE = "source"  # a watch or a schedule that is paused, or cannot work
    DISK = "disk"  # the folder that has too little room


@dataclass(frozen=True)
class Trouble:
    kind: TroubleKind
    subject: str
    detail: str  # the cause, and the fix if there is one
    since: int  # microseconds since the epoch
