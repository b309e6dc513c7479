"""MCP servers for tests, as entries of MCP_CONFIG_FILE.

config = write_config(tmp_path, everything=everything(), tracker=scripted())
environ["MCP_CONFIG_FILE"] = str(config)
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.programs import agent_cli, free_port

Entry = dict[str, Any]

_TESTS = Path(__file__).parent
_EVERYTHING = "mcp-server-everything"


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
    return {"command": agent_cli(_EVERYTHING), "args": ["stdio"], "env": env}


@contextmanager
def everything_over_http(kind: str = "http") -> Iterator[Entry]:
    """The same server, listening. `kind` is `http` or `sse`."""
    transport, path = {"http": ("streamableHttp", "mcp"), "sse": ("sse", "sse")}[kind]
    port = free_port()
    with subprocess.Popen(
        [agent_cli(_EVERYTHING), transport],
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
