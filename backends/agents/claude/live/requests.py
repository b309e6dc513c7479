"""Responds to Claude Code's requests: to run a tool, to ask people, and to have a form filled."""

from __future__ import annotations

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from backends.agents.claude.door import name_by_origin
from backends.agents.claude.edits import diff_of_file
from backends.agents.claude.environment import config_folder
from backends.agents.claude.live.control import control_response
from backends.agents.claude.tools import tool_state
from backends.cli.forms import SEVERAL_HINT, fill_form, question_with_options
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS
from backends.text import paragraphs
from backends.types import Authorize, Question, ToolKind, ToolState, TurnRequest


class PlanDrafts:
    """Recognises the files in which one Claude Code process drafts its plans.

    Writing a draft needs no approval. People decide when it asks to go ahead with the plan.
    """

    def __init__(self, context: LaunchContext) -> None:
        state = config_folder(context.env)
        self._folder = state / "plans"  # as Claude Code sees it
        self._own_folder = context.own_folder(state) / "plans"  # as we do
        self._drafts: set[Path] = set()

    def is_draft_edit(self, tool_call: ToolState) -> bool:
        """Whether it edits a plan that this process began. The folder also holds people's plans."""
        if tool_call.kind is not ToolKind.EDIT:
            return False
        path = Path(tool_call.paths[0])
        if path.parent != self._folder or path.suffix != ".md":
            return False
        own_path = self._own_folder / path.name
        if os.path.islink(self._own_folder) or os.path.islink(own_path):
            return False
        if not os.path.exists(own_path):
            self._drafts.add(path)
        return path in self._drafts


def is_form(record: Json) -> bool:
    match record:
        case {"request": {"subtype": "elicitation"}}:
            return True
    return False


async def respond(
    record: Json, callbacks: PromptCallbacks | None, drafts: PlanDrafts, by_subagent: str
) -> Json:
    """The response to a `control_request`. Between calls there are no callbacks, so it refuses."""
    try:
        verdict = await _decide(record["request"], callbacks, drafts, by_subagent)
    except BAD_JSON_ERRORS:
        verdict = _deny("The request could not be read.")
    return control_response(record, verdict)


async def _decide(
    request: Json, callbacks: PromptCallbacks | None, drafts: PlanDrafts, by_subagent: str
) -> Json:
    if request.get("subtype") == "elicitation":
        if not callbacks:
            return {"action": "cancel"}
        form = {**request, "requestedSchema": request.get("requested_schema")}
        return await fill_form(form, callbacks.authorize)
    if not callbacks or request.get("subtype") != "can_use_tool":
        return _deny("Nobody is there to ask. Try again in your next turn.")

    name = request["tool_name"]
    arguments = request["input"]
    if name == "AskUserQuestion":
        return await _ask_questions(arguments, callbacks.authorize)
    if name == "ExitPlanMode":
        plan = arguments.get("plan") or "Stop planning and start the work?"
        decision = await callbacks.authorize(Question(plan, is_plan=True))
    else:
        tool_call = await _requested_tool_call(request, callbacks.request, drafts)
        decision = await callbacks.authorize(replace(tool_call, by_subagent=by_subagent))
    if decision.allowed:
        return _allow(arguments)
    return _deny(decision.text or "The team denied this.")


async def _ask_questions(arguments: Json, authorize: Authorize) -> Json:
    """Puts each question to people. The answers go back as a further argument of the tool."""
    answers = {}
    for question in arguments["questions"]:
        hint = SEVERAL_HINT if question.get("multiSelect") else ""
        text = paragraphs(question["question"], hint)
        decision = await authorize(question_with_options(text, question.get("options")))
        if not decision.allowed:
            return _deny(decision.text or "The question went unanswered.")
        answers[question["question"]] = decision.text
    return _allow({**arguments, "answers": answers})


async def _requested_tool_call(request: Json, call: TurnRequest, drafts: PlanDrafts) -> ToolState:
    name = name_by_origin(request["tool_name"], request.get("mcp_server"))
    arguments = request["input"]
    tool_call = tool_state(request["tool_use_id"], name, arguments)
    if drafts.is_draft_edit(tool_call):
        return replace(tool_call, kind=ToolKind.THINK)
    if tool_call.kind is ToolKind.EDIT:
        diff = await asyncio.to_thread(diff_of_file, call, tool_call.paths[0], arguments)
        return replace(tool_call, detail=diff)
    return tool_call


def _allow(arguments: Json) -> Json:
    return {"behavior": "allow", "updatedInput": arguments}


def _deny(reason: str) -> Json:
    return {"behavior": "deny", "message": reason}
