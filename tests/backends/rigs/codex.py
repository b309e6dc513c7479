"""Codex on whichever model it chooses when its settings name none."""

from tests.backends.rigs import Rig
from tests.standins import codex
from tests.standins.model import Call, Reply

CONFIG = """\
model_provider = "standin"
[model_providers.standin]
name = "standin"
base_url = "{url}/v1"
env_key = "CODEX_STANDIN_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
[analytics]
enabled = false
[features]
plugins = false
"""


def configure(home, model_url, first_lines=""):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(first_lines + CONFIG.format(url=model_url))
    return {"CODEX_STANDIN_KEY": "dummy"}


def add_settings(home, text):
    with (home / ".codex/config.toml").open("a") as config:
        config.write(text)


def delegate(request, task):
    if codex.from_subagent(request):
        return task
    if not request.tool_results:
        # A name can be used only once in a session, and a turn may be run again.
        name = f"look_{len(request.user_texts)}"
        arguments = {"task_name": name, "message": task}
        return Reply(calls=[Call("collaboration.spawn_agent", arguments)])
    if reports := codex.reports(request):
        return Reply(f"REPORT: {reports[-1]}")
    return Reply(calls=[Call("collaboration.wait_agent", {"timeout_ms": 300_000})])


RIG = Rig(configure=configure, dialect="responses", program="codex", delegate=delegate)
