"""MCP servers for tests, as entries of MCP_CONFIG_FILE.

config = write_config(tmp_path, everything=everything(), tracker=scripted())
environ["MCP_CONFIG_FILE"] = str(config)
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

Entry = dict[str, Any]

_TESTS = Path(__file__).parent
_EVERYTHING = _TESTS.parent / ".tools/agents/node_modules/.bin/mcp-server-everything"


def write_config(folder: Path, **servers: Entry) -> Path:
    """The folder must be outside the workspace."""
    path = folder / "mcp.json"
    path.write_text(json.dumps({"mcpServers": servers}))
    return path


def scripted(*arguments: str, **env: str) -> Entry:
    """A stdio server that starts at once. tests/standins/mcp_server.py lists its tools."""
    script = _TESTS / "standins" / "mcp_server.py"
    return {"command": sys.executable, "args": ["-IS", str(script), *arguments], "env": env}


def everything(**env: str) -> Entry:
    """The real reference server, over stdio. `echo` takes `message`, and `get-sum` `a` and `b`."""
    return {"command": _everything_program(), "args": ["stdio"], "env": env}


@contextmanager
def everything_over_http(kind: str = "http") -> Iterator[Entry]:
    """The same server, listening. `kind` is `http` or `sse`."""
    transport, path = {"http": ("streamableHttp", "mcp"), "sse": ("sse", "sse")}[kind]
    port = free_port()
    with subprocess.Popen(
        [_everything_program(), transport],
        env={"PATH": os.environ["PATH"], "PORT": str(port)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stderr
            assert any(f"port {port}" in line for line in process.stderr), "it did not start"
            yield {"type": kind, "url": f"http://127.0.0.1:{port}/{path}"}
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    return port


def _everything_program() -> str:
    if not _EVERYTHING.exists():
        pytest.skip("mcp-server-everything is not installed")
    return str(_EVERYTHING)
