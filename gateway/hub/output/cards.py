"""The cards on which people answer an agent: its tool calls, its questions and its plans."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from backends.text import OMISSION_NOTE_PATTERN, paragraphs
from backends.types import PermissionOption, Question, ToolKind, ToolState
from gateway.masking import MASK
from gateway.model.actions import Action, Verb
from gateway.model.chat import MAX_FOOTER, Button, Reply
from gateway.model.runner import ApprovalRequest, File
from gateway.text import code, fenced, one_line, plain, visible, visible_line, visible_prose

_DETAIL_CHARS = 3_000  # the rest goes into a file
_LABEL_CHARS = 70
_MOST_CHOICES = 24  # a reply may have 25 buttons, and Deny is one
_COVERS = "For this conversation covers:"
_MASKED = (
    f"**A value is masked here.** {code(MASK)} stands for a secret, or for what looks like one. "
    "The agent uses the real text."
)
_ESCAPED = r"**This holds hidden characters.** They are written as escapes, such as `\u200b`."


def card(request: ApprovalRequest, requester_name: str, approval_id: str) -> Reply:
    subject = request.subject
    requester = plain(requester_name)
    if isinstance(subject, ToolState):
        return _tool_card(subject, request, requester, approval_id)
    if subject.is_plan:
        return _plan_card(subject, requester, approval_id)
    return _question_card(subject, requester, approval_id)


def caveats(originals: Sequence[str], shown: Callable[[str], str] = visible) -> list[str]:
    """What a card must say if it does not show these texts letter for letter."""
    remarks = []
    if any(MASK in text for text in originals):
        remarks.append(_MASKED)
    if any(shown(text) != text for text in originals):
        remarks.append(_ESCAPED)
    return remarks


def _tool_card(
    tool_call: ToolState, request: ApprovalRequest, requester: str, approval_id: str
) -> Reply:
    directory = tool_call.directory or request.directory
    where = code(visible_line(directory))
    parts = [f"**May the agent {_verb(tool_call)}?** For {requester}, in {where}"]
    if tool_call.by_subagent:
        subagent = one_line(visible(tool_call.by_subagent), 80)
        parts.append(f"Asked by its sub-agent {code(subagent)}")
    if tool_call.command:
        parts.append(fenced(visible(tool_call.command), "sh"))
    if tool_call.paths:
        parts.append(", ".join(code(visible_line(path)) for path in tool_call.paths))

    files = []
    if detail := visible(tool_call.detail):
        is_diff = tool_call.kind is ToolKind.EDIT
        parts.append(fenced(detail[:_DETAIL_CHARS], "diff" if is_diff else ""))
        if len(detail) > _DETAIL_CHARS:
            name = "change.diff" if is_diff else "call.txt"
            files.append(File(name, detail.encode(), "text/plain"))
            parts.append(_where_the_rest_is(detail, name))

    buttons = [_allow(approval_id)]
    footer = ""
    if request.grant:
        action = _decision(approval_id, PermissionOption.ALLOW_CONVERSATION)
        buttons.append(Button("Allow for this conversation", action))
        footer = f"{_COVERS} {visible_line(request.grant)}"
        if len(footer) > MAX_FOOTER:  # it would be cut
            parts += [_COVERS, fenced(visible(request.grant))]
            footer = ""
    buttons.append(_deny(approval_id))

    names = [directory, tool_call.name, tool_call.by_subagent, *tool_call.paths]
    parts += caveats([*names, tool_call.command, tool_call.detail, request.grant])
    return Reply(paragraphs(*parts), footer, buttons=tuple(buttons), files=tuple(files))


def _where_the_rest_is(detail: str, file_name: str) -> str:
    for note in OMISSION_NOTE_PATTERN.finditer(detail):
        if note[0].startswith("\n"):  # otherwise it is only quoted, within a line
            return (
                f"That is only the start. **It is too long to show whole:** {code(file_name)} "
                f"has its two ends, with {code(note[0].strip())} between them."
            )
    return f"That is only the start: all of it is in {code(file_name)}."


def _plan_card(plan: Question, requester: str, approval_id: str) -> Reply:
    heading = f"**The agent has a plan for {requester}'s request**"
    # The caveats come first, where nothing in the agent's Markdown can swallow them.
    return Reply(
        paragraphs(heading, *caveats([plan.text], visible_prose), visible_prose(plan.text)),
        footer="Or reply with what to change.",
        buttons=(_allow(approval_id), _deny(approval_id)),
        takes_words=True,
    )


def _question_card(question: Question, requester: str, approval_id: str) -> Reply:
    heading = f"**The agent asks {requester}**"
    remarks = caveats([question.text, *question.choices], visible_prose)
    text = paragraphs(heading, *remarks, visible_prose(question.text)) + "\n"
    choices = [visible_prose(choice) for choice in question.choices]
    buttons_show_less = len(choices) > _MOST_CHOICES or any(
        len(choice) > _LABEL_CHARS for choice in choices
    )
    if buttons_show_less:
        text += "".join(f"\n- {choice}" for choice in choices)
    buttons = [
        Button(one_line(choice, _LABEL_CHARS) or "…", _decision(approval_id, str(number)))
        for number, choice in enumerate(choices[:_MOST_CHOICES])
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
    return f"use {code(one_line(visible(tool_call.name), 80))}"


def _allow(approval_id: str) -> Button:
    return Button("Allow", _decision(approval_id, PermissionOption.ALLOW), "primary")


def _deny(approval_id: str) -> Button:
    return Button("Deny", _decision(approval_id, PermissionOption.DENY), "danger")


def _decision(approval_id: str, choice: str) -> str:
    return Action(Verb.DECIDE, approval_id, choice).encode()
