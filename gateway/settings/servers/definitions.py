"""How a server is reached, with every `${NAME}` filled in. Most fields can hold a secret."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_CALL_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class StdioServer:
    argv: tuple[str, ...] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    cwd: Path
    call_seconds: float = DEFAULT_CALL_SECONDS


@dataclass(frozen=True, kw_only=True)
class HttpServer:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    uses_sse: bool = False  # the older transport, in place of streamable HTTP
    call_seconds: float = DEFAULT_CALL_SECONDS


ServerDefinition = StdioServer | HttpServer
