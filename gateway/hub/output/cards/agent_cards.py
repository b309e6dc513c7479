"""The cards on which people answer an agent: its questions, its plans and its tool calls."""

from __future__ import annotations

from dataclasses import replace
from itertools import zip_longest

from backends.text import paragraphs
from backends.types import Folders, Question, ToolState
from gateway.hub.output.cards.card_parts import (
    allow_button,
    as_name,
    caveats,
    decision,
    deny_button,
)
from gateway.hub.output.cards.tool_card import tool_card
from gateway.model.chat import Button, Reply
from gateway.model.runner import ApprovalRequest
from gateway.text import escaped, one_line, plain, visible_prose
from gateway.tool_text.paths import in_prose

_LABEL_CHARS = 70
_MOST_CHOICES = 24  # a reply may have 25 buttons, and Deny is one
_WHAT_ALLOW_DOES = (
    "**Allow** lets it start on this plan. Commands and edits that need approval still ask for it."
)


def card(request: ApprovalRequest, requester_name: str, approval_id: str) -> Reply:
    subject = request.subject
    if isinstance(subject, ToolState):
        return tool_card(subject, request, requester_name, approval_id)
    folders = Folders(directory=request.directory)
    subject = replace(
        subject,
        text=in_prose(subject.text, folders),
        descriptions=tuple(in_prose(each, folders) for each in subject.descriptions),
    )
    if subject.is_plan:
        return _plan_card(subject, plain(requester_name), request.project, approval_id)
    return _question_card(subject, plain(requester_name), approval_id)


def _plan_card(plan: Question, requester: str, project: str, approval_id: str) -> Reply:
    heading = f"**The agent has a plan for {requester}'s request**"
    if project:
        heading += f" in {as_name(project)}"
    # Our words come first, where nothing in the agent's Markdown can swallow them.
    remarks = [_WHAT_ALLOW_DOES, *caveats([plan.text], visible_prose)]
    return Reply(
        paragraphs(heading, *remarks, visible_prose(plan.text)),
        footer="Or reply with what to change.",
        buttons=(allow_button(approval_id), deny_button(approval_id)),
        takes_words=True,
    )


def _question_card(question: Question, requester: str, approval_id: str) -> Reply:
    heading = f"**The agent asks {requester}**"
    remarks = caveats([question.text, *question.choices, *question.descriptions], visible_prose)
    text = paragraphs(heading, *remarks, visible_prose(question.text)) + "\n"
    choices = [visible_prose(choice) for choice in question.choices]
    descriptions = question.descriptions[: len(choices)]
    buttons_show_less = (
        any(descriptions)
        or len(choices) > _MOST_CHOICES
        or any(len(choice) > _LABEL_CHARS for choice in choices)
    )
    if buttons_show_less:
        for choice, description in zip_longest(choices, descriptions, fillvalue=""):
            text += f"\n- {_described(choice, description)}"
    buttons = [
        Button(one_line(choice, _LABEL_CHARS) or "…", decision(approval_id, str(number)))
        for number, choice in enumerate(choices[:_MOST_CHOICES])
    ]
    return Reply(
        text,
        footer="Or reply in your own words." if choices else "Reply to answer.",
        buttons=(*buttons, deny_button(approval_id)),
        takes_words=True,
    )


def _described(choice: str, description: str) -> str:
    """On one line, so that a description cannot pass for another choice."""
    if not description:
        return choice
    label = escaped(" ".join(choice.split()))
    return f"**{label}**: {' '.join(visible_prose(description).split())}"
