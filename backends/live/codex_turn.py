"""One turn on Codex's app server: its notifications as events, and its requests as decisions."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace

from backends.agents import codex_wire as wire
from backends.agents.spec import Json, Share
from backends.failures import MISSHAPEN, classify, failure
from backends.live.session import Turn
from backends.types import (
    BackendEventResult,
    ErrorKind,
    Event,
    Question,
    Retrying,
    Spent,
    TextDelta,
    ToolState,
    ToolStatus,
    Usage,
)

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


class CodexTurn:
    def __init__(
        self, turn: Turn, thread_id: str, turn_id: str, model: str | None, share: Share
    ) -> None:
        self._turn, self._thread_id, self._id, self._share = turn, thread_id, turn_id, share
        self._calls: dict[str, ToolState] = {}
        self._text = ""
        self._spent = Usage(model=model)
        self._total: Usage | None = None

    async def notice(self, record: Json) -> BackendEventResult | None:
        """The result, once the turn has ended."""
        method, params = record["method"], record["params"]
        if method == "turn/completed" and params["turn"]["id"] == self._id:
            return self._result(params["turn"])
        event = None
        with suppress(*MISSHAPEN):
            if params["turnId"] == self._id:
                event = self._event(method, params)
            elif params["threadId"] != self._thread_id:  # of a sub-agent, only its calls show
                event = self._track(method, params["item"])
        if event:
            await self._turn.emit(event)
        return None

    async def respond(self, request: Json) -> Json:
        with suppress(*MISSHAPEN):
            if result := await self._decide(request["method"], request["params"]):
                return {"id": request["id"], "result": result}
        return refuse(request)

    def _event(self, method: str, params: Json) -> Event | None:
        match method, params:
            case "item/agentMessage/delta", {"delta": delta}:
                return TextDelta(delta)
            case "item/started", {"item": {"type": "agentMessage"}} if self._text:
                return TextDelta("\n\n")
            case "item/completed", {"item": {"type": "agentMessage" | "plan", "text": text}}:
                self._text = text
            case "item/started" | "item/completed", {"item": item}:
                return self._track(method, item)
            case "thread/tokenUsage/updated", {"tokenUsage": {"last": last, "total": counts}}:
                if (total := _add(Usage(), counts)) != self._total:  # it also repeats itself
                    self._spent, self._total = _add(self._spent, last), total
                    return Spent(self._spent)
            case "error", {"willRetry": True, "error": error}:
                return Retrying(*_explain(error))
        return None

    def _track(self, method: str, item: Json) -> ToolState | None:
        if state := wire.tool_state(item):
            if method == "item/completed" and state.status is ToolStatus.RUNNING:
                state = replace(state, status=ToolStatus.DONE)
            state = self._calls[state.id] = self._located(state)
        return state

    def _located(self, state: ToolState) -> ToolState:
        at_home = state.directory == str(self._turn.request.directory)
        return replace(state, directory="") if at_home else state

    def _result(self, turn: Json) -> BackendEventResult:
        usage = None
        if self._total:
            # Either can be too high: our sum by a repeat of the last turn's figures, and the
            # total by turns taken in a terminal.
            grown = self._share(self._thread_id, self._total, None)
            least = min(self._spent, grown, key=lambda each: each.total_tokens)
            usage = replace(least, model=self._spent.model)
        if turn["status"] == "completed":
            return BackendEventResult(self._text, usage=usage)
        kind, message = _explain(
            turn.get("error") or {"message": f"The turn was {turn['status']}."}
        )
        return replace(failure(message, kind), usage=usage)

    async def _decide(self, method: str, params: Json) -> Json | None:
        authorize = self._turn.authorize
        if params["threadId"] == self._thread_id and params.get("turnId") not in (None, self._id):
            return None
        match method:
            case "item/commandExecution/requestApproval":
                call = ToolState(id=params["itemId"], name=params.get("kind") or "command")
                if call.name == "command" and params.get("command"):
                    call = self._located(wire.command_state(call, params))
                else:  # such as input for a running program, which no shell check can judge
                    shown = ("command", "reason", "networkApprovalContext")
                    call = replace(call, detail=json.dumps({key: params.get(key) for key in shown}))
                return {"decision": "accept"} if (await authorize(call)).allowed else None
            case "item/fileChange/requestApproval":
                decision = await authorize(self._calls[params["itemId"]])
                return {"decision": "accept"} if decision.allowed else None
            case "mcpServer/elicitation/request":
                prefix = f"mcp__{params['serverName']}__"
                calls = [each for each in self._calls.values() if each.status is ToolStatus.RUNNING]
                [call] = [each for each in calls if each.name.startswith(prefix)]
                if params["_meta"]["codex_approval_kind"] and (await authorize(call)).allowed:
                    return {"action": "accept", "content": {}}
            case "item/tool/requestUserInput":
                answers = {}
                for each in params["questions"]:
                    choices = tuple(choice["label"] for choice in each.get("options") or ())
                    decision = await authorize(Question(each["question"], choices))
                    if not decision.allowed:
                        break
                    answers[each["id"]] = {"answers": [decision.text]}
                return {"answers": answers}
        return None


def _add(usage: Usage, counts: Json) -> Usage:
    return replace(
        usage,
        prompt_tokens=usage.prompt_tokens + counts["inputTokens"],
        completion_tokens=usage.completion_tokens + counts["outputTokens"],
        cached_tokens=usage.cached_tokens + counts["cachedInputTokens"],
    )


def _explain(error: Json) -> tuple[ErrorKind, str]:
    message = " ".join(filter(None, (error.get("message"), error.get("additionalDetails"))))
    match error.get("codexErrorInfo"):
        case str(code) if code.endswith("LimitExceeded"):
            return ErrorKind.RATE_LIMIT, message
        case "unauthorized":
            return ErrorKind.AUTH, message
        case "serverOverloaded" | "internalServerError":
            return ErrorKind.UNAVAILABLE, message
        case dict(info):
            statuses = (each.get("httpStatusCode") for each in info.values())
            kind = classify(message, next(statuses, None))
            return (ErrorKind.UNAVAILABLE if kind is ErrorKind.FAILED else kind), message
    return classify(message), message
