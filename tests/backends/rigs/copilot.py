from tests.backends.rigs import Rig
from tests.programs import TOOLS
from tests.standins.model import Call, Reply


def configure(home, model_url):
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{model_url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "m1",  # with a server of one's own, it has no default
        # It unpacks itself, which takes seconds, so every test's home shares one copy.
        "XDG_CACHE_HOME": str(TOOLS / "cache"),
    }


def delegate(request, task):
    """In the background, which is the harder of its two ways. Its end wakes the main agent."""
    if task in request.user_texts[0]:
        return None
    if not request.tool_results:
        arguments = {"description": "Find the cause", "prompt": task, "name": "finder"}
        background = {"agent_type": "general-purpose", "mode": "background"}
        return Reply(calls=[Call("task", arguments | background)])
    if "started in background" in request.tool_results[-1]:
        return Reply("I will report back.")
    return Reply(f"REPORT: {request.tool_results[-1]}")


RIG = Rig(configure=configure, dialect="chat", program="copilot", delegate=delegate)
