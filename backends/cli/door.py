"""What a CLI is told of the door: the MCP server on loopback through which it gets our tools.

Each session gets a *pass*, whose token tells the server who is calling. `doorkeeper.py` decides
which pass a call gets, `open_door.py` connects a prompt to its tools, `door_server.py` speaks MCP,
and `door_visitor.py` is what the server knows of one session.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from backends.toolbox import OUR_TOOLS_PREFIX
from backends.types import Authorize, Event, Question, StreamCallback, ToolState

if TYPE_CHECKING:
    from backends.cli.door_visitor import Visitor

URL_VARIABLE = "THREADHAND_DOOR_URL"
TOKEN_VARIABLE = "THREADHAND_DOOR_PASS"
# The headers without the token, for settings that others can read. The CLI fills in the variable.
HEADERS_BY_VARIABLE = {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"}
CALL_SECONDS = 7 * 24 * 60 * 60  # how long a CLI must wait for a tool, whose card may be open
_TOKEN_PREFIX = "threadhand-pass-"
_TOKEN = re.compile(rf"{_TOKEN_PREFIX}[0-9a-f]+")


@dataclass(frozen=True)
class DoorPass:
    """The address and token that a CLI needs. A session keeps its pass until its tools change."""

    port: int
    token: str = field(repr=False)
    visitor: Visitor = field(repr=False)

    @property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.visitor.tools)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    @property
    def variables(self) -> dict[str, str]:
        """The address and token as variables, for a process that serves only this session."""
        return {URL_VARIABLE: self.url, TOKEN_VARIABLE: self.token}

    def leads_to(self, subject: Event | Question) -> bool:
        """Whether this is the CLI's report of, or request for, a call to one of these tools."""
        if not (isinstance(subject, ToolState) and subject.name.startswith(OUR_TOOLS_PREFIX)):
            return False
        return subject.name.removeprefix(OUR_TOOLS_PREFIX) in self.tool_names


@dataclass(frozen=True)
class Callbacks:
    """The two callbacks of `BackendAdapter.execute`."""

    on_event: StreamCallback
    authorize: Authorize


def no_proxy_for_door(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a CLI from asking a proxy for our port on loopback."""
    upper, lower = env.get("NO_PROXY"), env.get("no_proxy")
    return {"NO_PROXY": _with_loopback(upper or lower), "no_proxy": _with_loopback(lower or upper)}


def _with_loopback(hosts: str | None) -> str:
    if hosts == "*":  # as one entry of several, some programs ignore it
        return hosts
    return f"{hosts},127.0.0.1" if hosts else "127.0.0.1"


def new_token() -> str:
    return _TOKEN_PREFIX + secrets.token_hex(32)


def without_tokens(log: str) -> str:
    """The log with the door's tokens masked. An agent can print its own variables and files."""
    return _TOKEN.sub("[the door's token]", log)
