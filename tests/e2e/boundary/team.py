"""A site that is set up as `init` offers it to a team: the sandbox, and `auto`."""

import os
import sys
from pathlib import Path

import pytest

from tests.programs import program

BACKENDS = ("claude", "codex", "gemini", "opencode", "copilot", "acp", "anthropic", "openai")
KEY = "vendor-key-7c41e09b"

on_every_backend = pytest.mark.parametrize("backend", BACKENDS)
as_root_and_not = pytest.mark.parametrize("user", ["root", "ordinary"])


def under_auto(site, backend, user=None, **env):
    """The vendor's key is `KEY`. This Python, with its uv and pytest, is on PATH."""
    program("bwrap")
    site.use(backend, **{"SANDBOX": "bubblewrap", "AGENT_ACCESS": "auto", **env})
    site.env = {name: value.replace("dummy", KEY) for name, value in site.env.items()}
    site.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    if user and (user == "root") != (os.geteuid() == 0):
        # In a user namespace, the daemon is the other kind of user and still owns the test's files.
        number = 0 if user == "root" else 1000
        site.command = ["unshare", f"--map-user={number}", f"--map-group={number}", *site.command]
    return site


async def run(site, command, **where):
    """Have the agent run the command, and return what the model was shown of it."""
    await site.ask(f"RUN: {command}", "DONE", **where)
    return site.model.requests[-1].tool_results[-1]


def cards(site):
    return site.sql("SELECT count(*) FROM approvals")[0][0]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
