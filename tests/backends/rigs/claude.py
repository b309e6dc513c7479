import json
import re

from tests.backends.rigs import Rig
from tests.standins.model import Call, Reply


def configure(home, model_url):
    return {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "IS_SANDBOX": "1",  # lets root skip permissions
    }


def delegate(request, task):
    """A plain `Agent` call, which runs in the background and wakes the main agent when it ends."""
    if request.user_texts[0] == task:
        return None
    messages = request.body["messages"]
    spoke = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    news = json.dumps(messages[spoke[-1] + 1 :] if spoke else [])
    if report := re.search(r"<status>completed</status>.*?<result>(.*?)</result>", news):
        return Reply(f"REPORT: {report[1]}")
    if request.tool_results:
        return Reply("I will report back.")
    return Reply(calls=[Call("Agent", {"description": "Find the cause", "prompt": task})])


RIG = Rig(configure=configure, dialect="anthropic", program="claude", delegate=delegate)
