"""The cards on which people answer an agent: its tool calls, its questions and its plans."""

from __future__ import annotations

from backends.text import paragraphs
from backends.types import PermissionOption, Question, ToolKind, ToolState
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Reply
from gateway.model.runner import ApprovalRequest, File
from gateway.text import code, fenced, one_line, plain

_DETAIL_CHARS = 3_000  # the rest goes into a file
_LABEL_CHARS = 70
_MOST_CHOICES = 24  # a reply may have 25 buttons, and Deny is one


def card(request: ApprovalRequest, requester_name: str, approval_id: str) -> Reply:
    subject = request.subject
    requester = plain(requester_name)
    if isinstance(subject, ToolState):
        return _tool_card(subject, request, requester, approval_id)
    if subject.is_plan:
        return _plan_card(subject, requester, approval_id)
    return _question_card(subject, requester, approval_id)


def _tool_card(
    tool_call: ToolState, request: ApprovalRequest, requester: str, approval_id: str
) -> Reply:
    directory = code(_visible(tool_call.directory or request.directory))
    parts = [f"**May the agent {_verb(tool_call)}?** For {requester}, in {directory}"]
    if tool_call.by_subagent:
        subagent = _visible(one_line(tool_call.by_subagent, 80))
        parts.append(f"Asked by its sub-agent {code(subagent)}")
    if tool_call.command:
        parts.append(fenced(_visible(tool_call.command), "sh"))
    if tool_call.paths:
        parts.append(", ".join(code(_visible(path)) for path in tool_call.paths))

    files = []
    if detail := _visible(tool_call.detail):
        is_diff = tool_call.kind is ToolKind.EDIT
        parts.append(fenced(detail[:_DETAIL_CHARS], "diff" if is_diff else ""))
        if len(detail) > _DETAIL_CHARS:
            name = "change.diff" if is_diff else "call.txt"
            files.append(File(name, detail.encode(), "text/plain"))
            parts.append(f"That is only the start: all of it is in {code(name)}.")

    buttons = [_allow(approval_id)]
    footer = ""
    if request.grant:
        action = _decision(approval_id, PermissionOption.ALLOW_CONVERSATION)
        buttons.append(Button("Allow for this conversation", action))
        footer = f"For this conversation covers: {request.grant}"
    buttons.append(_deny(approval_id))
    return Reply(paragraphs(*parts), footer, buttons=tuple(buttons), files=tuple(files))


def _plan_card(plan: Question, requester: str, approval_id: str) -> Reply:
    return Reply(
        f"**The agent has a plan for {requester}'s request**\n\n{plan.text}",
        footer="Or reply with what to change.",
        buttons=(_allow(approval_id), _deny(approval_id)),
        takes_words=True,
    )


def _question_card(question: Question, requester: str, approval_id: str) -> Reply:
    choices = question.choices[:_MOST_CHOICES]
    text = f"**The agent asks {requester}**\n\n{question.text}\n"
    if any(len(choice) > _LABEL_CHARS for choice in choices):  # the buttons cannot show them whole
        text += "".join(f"\n- {choice}" for choice in choices)
    buttons = [
        Button(one_line(choice, _LABEL_CHARS) or "…", _decision(approval_id, str(number)))
        for number, choice in enumerate(choices)
    ]
    return Reply(
        text,
        footer="Or reply in your own words.",
        buttons=(*buttons, _deny(approval_id)),
        takes_words=True,
    )


def _verb(tool_call: ToolState) -> str:
    if tool_call.kind is ToolKind.EXECUTE:
        return "run a command"
    if tool_call.kind is ToolKind.EDIT:
        return "change files"
    return f"use {code(one_line(tool_call.name, 80))}"


def _allow(approval_id: str) -> Button:
    return Button("Allow", _decision(approval_id, PermissionOption.ALLOW), "primary")


def _deny(approval_id: str) -> Button:
    return Button("Deny", _decision(approval_id, PermissionOption.DENY), "danger")


def _decision(approval_id: str, choice: str) -> str:
    return Action(Verb.DECIDE, approval_id, choice).encode()


def _visible(text: str) -> str:
    """An approver must see every character, so one that could hide or reorder others is escaped."""
    characters = []
    for character in text:
        if character.isprintable() or character in "\n\t":
            characters.append(character)
        else:
            characters.append(character.encode("unicode_escape").decode())
    return "".join(characters)
