"""Cursor's dialect of ACP."""

from __future__ import annotations

import re

from backends.agents.cursor.settings import instructions, mode_for
from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.tool_calls import as_server_tool
from backends.cli.forms import question_with_options
from backends.cli.records import Json
from backends.types import Authorize, Question


async def _ask_questions(params: Json, authorize: Authorize) -> Json:
    answers = []
    for question in params["questions"]:
        ids_by_label = {option["label"]: option["id"] for option in question["options"]}
        decision = await authorize(question_with_options(question["prompt"], question["options"]))
        if not decision.allowed or decision.text not in ids_by_label:
            # The only place for an answer in free text is the reason for skipping.
            return {"outcome": {"outcome": "skipped", "reason": decision.text}}
        chosen = ids_by_label[decision.text]
        answers.append({"questionId": question["id"], "selectedOptionIds": [chosen]})
    return {"outcome": {"outcome": "answered", "answers": answers}}


async def _propose_plan(params: Json, authorize: Authorize) -> Json:
    decision = await authorize(Question(params["plan"], is_plan=True))
    if decision.allowed:
        return {"outcome": {"outcome": "accepted"}}
    return {"outcome": {"outcome": "rejected", "reason": decision.text}}


def _tool_call(tool_call: Json) -> Json:
    """Finds an MCP server's tool in the arguments, or a command in backticks in the title."""
    match tool_call:
        case {
            "kind": "other",
            "rawInput": {"providerIdentifier": str(server), "toolName": str(tool)} as raw_input,
        }:
            return as_server_tool(tool_call | {"rawInput": raw_input.get("args")}, server, tool)
    quoted = re.fullmatch(r"`(.+)`", tool_call.get("title", ""), re.DOTALL)
    if tool_call.get("kind") == "execute" and quoted:
        arguments = {"command": quoted[1], **tool_call.get("rawInput", {})}
        return tool_call | {"rawInput": arguments}
    return tool_call


def _is_unnamed(tool_call: Json) -> bool:
    """Whether it is a call to an MCP server whose tool only a later update will name."""
    return tool_call.get("title") == "MCP: tool" and tool_call.get("status") == "pending"


DIALECT = AcpDialect(
    logins=("cursor_login",),
    mode=lambda context, offered: mode_for(context),
    model_at_launch=True,
    preamble=instructions,
    requests={"cursor/ask_question": _ask_questions, "cursor/create_plan": _propose_plan},
    tool_call=_tool_call,
    is_unnamed=_is_unnamed,
)
