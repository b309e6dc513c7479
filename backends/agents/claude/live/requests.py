"""Answers Claude Code's requests: for permission, for a plan's acceptance, and for a form."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.agents.claude import records as wire
from backends.agents.claude.environment import config_folder
from backends.cli.forms import fill_form
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.errors import BAD_JSON_ERRORS
from backends.types import Question, ToolKind, ToolState

MAX_DIFFED_BYTES = 200_000


class Plans:
    """Claude drafts a plan in a file of its own. The card comes when it asks to go ahead."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._folder = config_folder(env) / "plans"
        self._own: set[Path] = set()

    def is_draft(self, call: ToolState) -> bool:
        """Only a file that this process began: the folder also holds people's plans."""
        if call.kind is not ToolKind.EDIT:
            return False
        path = Path(call.paths[0])
        if path.parent != self._folder or path.suffix != ".md":
            return False
        if os.path.islink(path) or os.path.islink(self._folder):
            return False
        if not os.path.exists(path):
            self._own.add(path)
        return path in self._own


async def respond(
    record: Json, turn: PromptCallbacks | None, plans: Plans, by_subagent: str = ""
) -> Json:
    """With no turn, the request comes from a task that was left in the background."""
    try:
        verdict = await _verdict(record["request"], turn, plans, by_subagent)
    except BAD_JSON_ERRORS:
        verdict = _deny("The request could not be read.")
    response = {"subtype": "success", "request_id": record["request_id"], "response": verdict}
    return {"type": "control_response", "response": response}


async def _verdict(
    request: Json, turn: PromptCallbacks | None, plans: Plans, by_subagent: str
) -> Json:
    if request.get("subtype") == "elicitation":
        form = {**request, "requestedSchema": request.get("requested_schema")}
        return await fill_form(form, turn.authorize) if turn else {"action": "cancel"}
    if not turn or request.get("subtype") != "can_use_tool":
        return _deny("Nobody is there to ask. Try again in your next turn.")
    name, arguments = request["tool_name"], request["input"]
    if name == "AskUserQuestion":
        return await _ask_questions(arguments, turn)
    if name == "ExitPlanMode":
        plan = arguments.get("plan") or "Stop planning and start the work?"
        decision = await turn.authorize(Question(plan, is_plan=True))
    else:
        call = await _call(request, turn.request.directory, plans)
        decision = await turn.authorize(replace(call, by_subagent=by_subagent))
    if decision.allowed:
        return {"behavior": "allow", "updatedInput": arguments}
    return _deny(decision.text or "The team denied this.")


async def _ask_questions(arguments: Json, turn: PromptCallbacks) -> Json:
    answers = {}
    for each in arguments["questions"]:
        choices = tuple(choice["label"] for choice in each.get("options", ()))
        decision = await turn.authorize(Question(each["question"], choices))
        if not decision.allowed:
            return _deny(decision.text or "The question went unanswered.")
        answers[each["question"]] = decision.text
    return {"behavior": "allow", "updatedInput": {**arguments, "answers": answers}}


async def _call(request: Json, directory: Path, plans: Plans) -> ToolState:
    name, arguments = request["tool_name"], request["input"]
    if name == "Write":
        old = await asyncio.to_thread(_content, directory, arguments["file_path"])
        arguments = {**arguments, "old_string": old}
    call = wire.tool_call(request["tool_use_id"], name, arguments)
    return replace(call, kind=ToolKind.THINK) if plans.is_draft(call) else call


def _content(directory: Path, name: str) -> str:
    """What a write would replace, for its diff. Files outside the directory are not shown."""
    with suppress(OSError):
        path = (directory / name).resolve()
        inside = path.is_relative_to(directory.resolve())
        if inside and path.is_file() and path.stat().st_size <= MAX_DIFFED_BYTES:
            return path.read_text(errors="replace")
    return ""


def _deny(reason: str) -> Json:
    return {"behavior": "deny", "message": reason}
