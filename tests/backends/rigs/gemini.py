import json

from tests.backends.rigs import Rig
from tests.standins.model import Call, Reply

SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def configure(home, model_url):
    (home / ".gemini").mkdir(exist_ok=True)
    (home / ".gemini/settings.json").write_text(json.dumps(SETTINGS))
    return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": model_url}


def delegate(request, task):
    heard = "".join(request.tool_results)
    if "complete_task" in request.tools:  # a sub-agent ends by calling this
        report = Call("complete_task", {"result": {"response": heard}})
        return Reply(calls=[report]) if heard else task
    if heard:
        return Reply(f"REPORT: {heard}")
    return Reply(calls=[Call("invoke_agent", {"agent_name": "generalist", "prompt": task})])


NO_SUBAGENTS = "over ACP it never passes a sub-agent's requests on, so it is offered none"

RIG = Rig(
    configure=configure,
    dialect="gemini",
    program="gemini",
    delegate=delegate,
    quirks={
        "test_a_subagents_calls_are_its_turns_and_the_last_answer_arrives": NO_SUBAGENTS,
        "test_stopping_a_turn_stops_its_subagent": NO_SUBAGENTS,
    },
)
