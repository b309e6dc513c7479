import json

from tests.backends.rigs import Rig
from tests.standins.model import Call, Reply

MODEL = {
    "cost": {"input": 3, "output": 15},
    "limit": {"context": 200_000, "output": 8000},
    "modalities": {"input": ["text", "image"], "output": ["text"]},
    "variants": {level: {"reasoningEffort": level} for level in ("low", "high")},
}


def configure(home, model_url):
    (home / ".npmrc").write_text("offline=true\n")  # it installs a library for plug-ins
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model_url}/v1", "apiKey": "dummy"},
        "models": {"m1": MODEL, "m2": MODEL},
    }
    config = {
        "share": "disabled",
        "enabled_providers": ["standin"],
        "model": "standin/m1",
        "provider": {"standin": provider},
    }
    offline = ("MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        **{f"OPENCODE_DISABLE_{name}": "true" for name in offline},
    }


def delegate(request, task):
    if request.user_texts[0] == task:
        return None
    if request.tool_results:
        return Reply(f"REPORT: {request.tool_results[-1]}")
    arguments = {"description": "Find the cause", "prompt": task, "subagent_type": "general"}
    return Reply(calls=[Call("task", arguments)])


RIG = Rig(
    configure=configure,
    dialect="chat",
    program="opencode",
    unknown_session="ses_unknown",
    delegate=delegate,
)
