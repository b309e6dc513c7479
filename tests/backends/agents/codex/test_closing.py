"""Closing a thread, on an app server that answers every request with an error."""

import os
import sys

import pytest

from backends.agents.codex.live.client import AppServerClient
from backends.agents.codex.live.thread import MainThread
from backends.agents.codex.live.usage import AccountLimits
from backends.cli.spec import whole_total
from backends.errors import CallError
from backends.process.spawn import spawn
from backends.types import Access

# It has a sub-agent's command running, which only SIGKILL ends.
SERVER = """
import json, os, signal, subprocess, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"], env=os.environ | {"CODEX_THREAD_ID": "subagent"})
signal.signal(signal.SIGTERM, signal.SIG_DFL)
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "error": {"message": "No."}}), flush=True)
"""


async def test_a_subagents_commands_have_ended_when_closing_fails(tmp_path, make_context):
    server = await spawn([sys.executable, "-c", SERVER], cwd=tmp_path, env=os.environ)
    client = AppServerClient(server, lambda message, line: None, lambda: None)
    routes = {}
    thread = MainThread(
        "main",
        make_context(Access.FULL),
        default_model=None,
        default_effort=None,
        client=client,
        routes=routes,
        limits=AccountLimits(),
        share=whole_total,
    )
    routes.update(main=thread, subagent=thread)
    try:
        with pytest.raises(CallError):
            await client.request("initialize", {})
        [command] = server.descendants()
        with pytest.raises(CallError):
            await thread.close()
        assert command not in server.descendants()
    finally:
        await server.end()
        await client.close()
