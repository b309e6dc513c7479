"""Codex on a model from before code mode, which has other tools."""

import json

from tests.backends.rigs import Rig
from tests.backends.rigs import codex as default_model
from tests.standins import codex
from tests.standins.model import Call, Reply


def configure(home, model_url):
    return default_model.configure(home, model_url, 'model = "gpt-5.5"\n')


def delegate(request, task):
    if codex.from_subagent(request):
        return task
    if reports := codex.reports(request):
        return Reply(f"REPORT: {reports[-1]}")
    if not request.tool_results:
        return Reply(calls=[Call("multi_agent_v1.spawn_agent", {"message": task})])
    spawned, *waits = request.tool_results
    if waits:
        return Reply(f"REPORT: {waits[-1]}")
    arguments = {"targets": [json.loads(spawned)["agent_id"]], "timeout_ms": 300_000}
    return Reply(calls=[Call("multi_agent_v1.wait_agent", arguments)])


RIG = Rig(
    configure=configure,
    dialect="responses",
    backend="codex",
    program="codex",
    modes=("live",),
    delegate=delegate,
)
