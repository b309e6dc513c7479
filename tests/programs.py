"""The real programs that `make test-all` installs."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"

current_test_is_slow = True  # set for each test; the benchmarks may use any program


def only_in_slow_tests(name):
    """`make test` needs only Python, git and make, and this keeps it so."""
    if not current_test_is_slow:
        pytest.fail(f"This test uses {name}, so mark it with `pytest.mark.slow`.")


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def agent_cli(name):
    """The pinned copy, never one that the user has logged in to."""
    only_in_slow_tests(name)
    path = TOOLS / "agents/node_modules/.bin" / name
    if not path.exists():
        missing(f"{name} is not installed: `make tools` needs Node.js 20 or later, and npm")
    return str(path)


def forge_tool(name):
    """`gitea`, `gh` or `git-lfs`: the copy that the tests install."""
    only_in_slow_tests(name)
    path = TOOLS / "forges/bin" / name
    if not path.exists():
        missing(f"{name} is not installed: `make tools` needs micromamba or conda")
    return str(path)


def program(name):
    only_in_slow_tests(name)
    installed = os.pathsep.join(str(TOOLS / tool / "bin") for tool in ("temporal", "prometheus"))
    path = shutil.which(name) or shutil.which(name, path=installed)
    return path or missing(f"{name} is not on PATH, and `make tools` could not install it")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
