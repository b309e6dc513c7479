"""Follows the tool calls on Codex's app server, and responds to its requests for a decision."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace

from backends.agents.codex.items import as_command, as_mcp_tool_call, tool_state
from backends.agents.codex.live.client import refusal
from backends.agents.codex.live.subagents import SubagentThreads
from backends.cli.forms import fill_form, question_with_options
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.diff import with_overwrites_noted
from backends.errors import BAD_JSON_ERRORS
from backends.types import ToolState, ToolStatus


class CodexToolCalls:
    """The tool calls that the main model and its sub-agents make for one prompt."""

    def __init__(self, callbacks: PromptCallbacks, subagents: SubagentThreads) -> None:
        self._callbacks = callbacks
        self._subagents = subagents
        self._announced: dict[str, ToolState] = {}  # by the item's id
        self._matched_mcp_ids: set[str] = set()  # of items that a request was found to be about

    def track(self, thread_id: str, item: Json, *, completed: bool) -> ToolState | None:
        """Notes an item, and returns its state if it is a tool call."""
        state = tool_state(item)
        if state is None:
            return None
        if completed and state.status is ToolStatus.RUNNING:  # some items have no status
            state = replace(state, status=ToolStatus.DONE)
        state = self._with_origin(state, thread_id)
        self._announced[state.id] = state
        return state

    async def respond(self, request: Json) -> Json:
        """The response to a request. One that is denied, unknown or unreadable is refused."""
        with suppress(*BAD_JSON_ERRORS):
            if result := await self._decide(request):
                return {"id": request["id"], "result": result}
        return refusal(request)

    async def _decide(self, request: Json) -> Json | None:
        """The result to send, or None to refuse."""
        params = request["params"]
        match request["method"]:
            case "item/commandExecution/requestApproval":
                if await self._is_allowed(self._requested_command(params)):
                    return {"decision": "accept"}
            case "item/fileChange/requestApproval":  # it names the item, but not the files
                edit = replace(self._announced[params["itemId"]], reason=_reason(params))
                directory = self._callbacks.request.directory
                if await self._is_allowed(with_overwrites_noted(edit, directory)):
                    return {"decision": "accept"}
            case "mcpServer/elicitation/request" if _is_mcp_approval(params):
                if await self._is_allowed(self._requested_mcp_tool_call(request)):
                    return {"action": "accept", "content": {}}
            case "mcpServer/elicitation/request":
                return await fill_form(params, self._callbacks.authorize)
            case "item/tool/requestUserInput":
                return {"answers": await self._ask(params["questions"])}
        return None

    async def _is_allowed(self, tool_call: ToolState) -> bool:
        decision = await self._callbacks.authorize(tool_call)
        return decision.allowed

    def _requested_command(self, params: Json) -> ToolState:
        kind = params.get("kind") or "command"
        state = ToolState(id=params["itemId"], name=kind)
        if kind == "command" and params.get("command"):
            state = replace(as_command(state, params), reason=_reason(params))
        else:  # such as input for a running program, which no shell check can judge
            shown = ("command", "reason", "networkApprovalContext")
            state = replace(state, detail=json.dumps({key: params.get(key) for key in shown}))
        return self._with_origin(state, params["threadId"])

    def _requested_mcp_tool_call(self, request: Json) -> ToolState:
        """The tool call that a request is about. It names no item, so we look for an equal one."""
        params = request["params"]
        requested = as_mcp_tool_call(
            ToolState(id=f"mcp-approval-{request['id']}", name=""),
            server=params["serverName"],
            tool=params["_meta"]["tool_name"],
            arguments=params["_meta"].get("tool_params"),
        )
        requested = self._with_origin(requested, params["threadId"])
        for announced in self._announced.values():
            is_same = announced == replace(requested, id=announced.id)
            if is_same and announced.id not in self._matched_mcp_ids:
                self._matched_mcp_ids.add(announced.id)
                return announced
        return requested

    async def _ask(self, questions: list[Json]) -> Json:
        """The answers, by the question's id, up to the first question that gets none."""
        answers = {}
        for question in questions:
            asked = question_with_options(question["question"], question.get("options"))
            decision = await self._callbacks.authorize(asked)
            if not decision.allowed:
                break
            answers[question["id"]] = {"answers": [decision.text]}
        return answers

    def _with_origin(self, state: ToolState, thread_id: str) -> ToolState:
        """Names the sub-agent that makes the tool call, and its directory only if it is unusual."""
        if state.directory == str(self._callbacks.request.directory):
            state = replace(state, directory="")
        return replace(state, by_subagent=self._subagents.task_of(thread_id))


def _reason(params: Json) -> str:
    return str(params.get("reason") or "")


def _is_mcp_approval(elicitation: Json) -> bool:
    """Whether it asks to run an MCP tool. Codex uses the method for MCP servers' forms for that."""
    meta = elicitation.get("_meta") or {}
    return bool(meta.get("codex_approval_kind") == "mcp_tool_call")
