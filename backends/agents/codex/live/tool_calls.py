"""The calls of one turn on Codex's app server, and its requests for a decision on them."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from backends.agents.codex import records as wire
from backends.cli.forms import fill_form
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.errors import BAD_JSON_ERRORS
from backends.types import Question, ToolState, ToolStatus

_REFUSALS: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/tool/requestUserInput": {"answers": {}},
    "item/permissions/requestApproval": {"permissions": {}},  # would last beyond one call
    "mcpServer/elicitation/request": {"action": "decline"},
}


def refuse(request: Json) -> Json:
    if result := _REFUSALS.get(request["method"]):
        return {"id": request["id"], "result": result}
    return {"id": request["id"], "error": {"code": -32601, "message": "Not supported"}}


class Calls:
    def __init__(self, turn: PromptCallbacks, task_of: Callable[[str], str]) -> None:
        """`task_of` gives the task of the sub-agent that a thread is, if it is one."""
        self._turn, self._task_of = turn, task_of
        self._states: dict[str, ToolState] = {}
        self._judged: set[str] = set()  # MCP calls, whose requests for approval name no item

    def track(self, thread_id: str, item: Json, completed: bool) -> ToolState | None:
        """The state of the call that the item is, if it is one."""
        state = wire.tool_state(item)
        if state is None:
            return None
        if completed and state.status is ToolStatus.RUNNING:
            state = replace(state, status=ToolStatus.DONE)
        state = self._states[state.id] = self._placed(state, thread_id)
        return state

    async def respond(self, request: Json) -> Json:
        with suppress(*BAD_JSON_ERRORS):
            if result := await self._decide(request):
                return {"id": request["id"], "result": result}
        return refuse(request)

    async def _decide(self, request: Json) -> Json | None:
        params = request["params"]
        match request["method"]:
            case "item/commandExecution/requestApproval":
                return await self._judge(self._command(params), {"decision": "accept"})
            case "item/fileChange/requestApproval":
                return await self._judge(self._states[params["itemId"]], {"decision": "accept"})
            case "mcpServer/elicitation/request":
                if (params.get("_meta") or {}).get("codex_approval_kind") != "mcp_tool_call":
                    return await fill_form(params, self._turn.authorize)
                call = self._mcp_call(request)
                return await self._judge(call, {"action": "accept", "content": {}})
            case "item/tool/requestUserInput":
                return {"answers": await self._answers(params["questions"])}
        return None

    async def _judge(self, call: ToolState, approval: Json) -> Json | None:
        return approval if (await self._turn.authorize(call)).allowed else None

    def _command(self, params: Json) -> ToolState:
        call = ToolState(id=params["itemId"], name=params.get("kind") or "command")
        if call.name == "command" and params.get("command"):
            call = wire.command_state(call, params)
        else:  # such as input for a running program, which no shell check can judge
            shown = ("command", "reason", "networkApprovalContext")
            call = replace(call, detail=json.dumps({key: params.get(key) for key in shown}))
        return self._placed(call, params["threadId"])

    def _mcp_call(self, request: Json) -> ToolState:
        """What the request describes, under the id of the announced call that is the same."""
        params, about = request["params"], request["params"]["_meta"]
        unnamed = ToolState(id=f"mcp-approval-{request['id']}", name="")
        tool, arguments = about["tool_name"], about.get("tool_params")
        call = wire.mcp_state(unnamed, params["serverName"], tool, arguments)
        call = self._placed(call, params["threadId"])
        for announced in self._states.values():
            if announced.id not in self._judged and announced == replace(call, id=announced.id):
                self._judged.add(announced.id)
                return announced
        return call

    async def _answers(self, questions: list[Json]) -> Json:
        answers = {}
        for question in questions:
            choices = tuple(choice["label"] for choice in question.get("options") or ())
            decision = await self._turn.authorize(Question(question["question"], choices))
            if not decision.allowed:
                break
            answers[question["id"]] = {"answers": [decision.text]}
        return answers

    def _placed(self, call: ToolState, thread_id: str) -> ToolState:
        """With who makes it, and with a directory only if that is not the turn's."""
        at_home = call.directory == str(self._turn.request.directory)
        directory = "" if at_home else call.directory
        return replace(call, directory=directory, by_subagent=self._task_of(thread_id))
