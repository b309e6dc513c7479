"""The steps of a turn's log, in words."""

from __future__ import annotations

import re
from dataclasses import replace

from backends.types import Decision, Folders, ToolStatus
from gateway.masking import Masker
from gateway.model.connections import is_connection
from gateway.model.own_tools import OWN_TOOL
from gateway.model.runner import INSIDE_THE_SANDBOX, Passage, ToolRecord
from gateway.store.approvals import ApprovalState
from gateway.store.turn_log import Entry, QuestionStep, RunLog, ToolStep, TurnLog
from gateway.text import one_line
from gateway.tool_text.paths import in_prose
from gateway.tool_text.steps import in_words, own_action

_STEP_CHARS = 300
_PERSONS_ID = re.compile(r" \(\S+\)(?=,|$)")  # the audit has it after the name
_ASK, _PROPOSE = "Ask a question", "Propose a plan"

_NOT_ASKED = "The agent did not ask for approval."
_NOBODY_ANSWERED = "Nobody answered."
# `ToolRecord.by`, where no person or named rule decided. The others read well after "by".
_WITHOUT_A_PERSON = {
    "": _NOT_ASKED,
    "the agent, without asking": _NOT_ASKED,
    "no effect": "It needed no approval.",
    OWN_TOOL: "It needed no approval.",
    "read in the workspace": "It needed no approval.",
    "full access": "Under full access it needed no approval.",
    INSIDE_THE_SANDBOX: "Inside the sandbox it needed no approval.",
    "withdrawn": "It was withdrawn before anyone answered.",
    "timeout": "Nobody answered in time.",
    "threadhand": "Its card could not be shown.",
    "private file": "The file is private.",
    "no access": "Tools are switched off.",
    "malformed call": "The agent's call was malformed.",
}


def without_doubles(found: TurnLog) -> TurnLog:
    """Leave out each tool call that the log shows elsewhere, as a question or on a card."""
    entries = [entry for run in found.runs for entry in run.entries]
    has_questions = any(isinstance(entry, QuestionStep) for entry in entries)
    on_cards = {
        in_words(entry.record.call)
        for entry in entries
        if isinstance(entry, ToolStep) and entry.card
    }

    def is_double(entry: Entry, run: RunLog) -> bool:
        if not isinstance(entry, ToolStep) or entry.card:
            return False
        record = entry.record
        if has_questions and own_action(record.call.name) in (_ASK, _PROPOSE):
            return True
        was_left_open = record.verdict == "waiting" or record.by == "withdrawn"
        return was_left_open and run is not found.runs[-1] and in_words(record.call) in on_cards

    runs = [
        replace(run, entries=tuple(entry for entry in run.entries if not is_double(entry, run)))
        for run in found.runs
    ]
    return replace(found, runs=tuple(runs))


class StepWriter:
    """Numbers the steps as it goes."""

    def __init__(self, folders: Folders, masker: Masker) -> None:
        self._folders = folders
        self._masker = masker
        self._number = 0

    def write(self, entry: Entry, *, is_under_way: bool) -> str:
        if isinstance(entry, Passage):
            return self.quoted(entry.text)
        self._number += 1
        lines = (
            self._question(entry)
            if isinstance(entry, QuestionStep)
            else self._tool(entry, is_under_way)
        )
        return f"{self._number}. " + "\n   ".join(lines)

    def quoted(self, text: str) -> str:
        """So that an agent's words cannot pass for a step or an approval."""
        lines = in_prose(text, self._folders).splitlines()
        return "\n".join(f"> {line}".rstrip() for line in lines)

    def _question(self, step: QuestionStep) -> list[str]:
        decision = step.card.decision
        if not decision:
            is_open = step.card.state is ApprovalState.OPEN
            answer = "Waits for an answer." if is_open else _NOBODY_ANSWERED
        elif decision.text and not _is_denial_or_expiry(decision):
            answer = f"{_name(decision.by)} answered: {self._persons_words(decision)}"
        else:
            answer = self._decided(decision)
        what = _PROPOSE if step.question.is_plan else _ASK
        return [what, *self.quoted(step.question.text).splitlines(), answer]

    def _tool(self, step: ToolStep, is_under_way: bool) -> list[str]:
        call = step.record.call
        by_whom = "A sub-agent: " if call.by_subagent else ""
        return [by_whom + in_words(call, _STEP_CHARS), self._result(step, is_under_way)]

    def _result(self, step: ToolStep, is_under_way: bool) -> str:
        record, card = step.record, step.card
        decision = card.decision if card else None
        if decision and not decision.allowed:
            return f"Not run. {self._decided(decision)}"
        if record.verdict == "denied":
            return f"Not run. {_who_decided(record.by, 'Denied')}"
        if record.verdict != "waiting":
            return f"{_ending(record, is_under_way)} {_who_decided(record.by, 'Allowed')}"
        if decision:
            return f"Not started. {self._decided(decision)}"
        is_open = card.state is ApprovalState.OPEN if card else is_under_way
        return "Waits for approval." if is_open else f"Not run. {_NOBODY_ANSWERED}"

    def _decided(self, decision: Decision) -> str:
        if decision.has_reason:  # it reads "Denied by bob: why"
            return self._persons_words(decision)
        return _who_decided(decision.by, "Allowed" if decision.allowed else "Denied")

    def _persons_words(self, decision: Decision) -> str:
        """Masked first, since half of a secret would not be recognised."""
        return one_line(self._masker.mask(decision.text), _STEP_CHARS)


def _is_denial_or_expiry(decision: Decision) -> bool:
    """Words that say what to change in a plan reject it too, but are an answer."""
    return decision.by in _WITHOUT_A_PERSON or decision.text.startswith("Denied by ")


def _ending(record: ToolRecord, is_under_way: bool) -> str:
    if is_connection(record.call):
        return "Let through."
    if record.call.status is ToolStatus.RUNNING:
        return "Still running." if is_under_way else "Cut short."
    return "Done." if record.call.status is ToolStatus.DONE else "Failed."


def _who_decided(by: str, verb: str) -> str:
    if by.startswith("conversation grant"):
        return "Allowed earlier for this conversation."
    return _WITHOUT_A_PERSON.get(by) or f"{verb} by {_name(by)}."


def _name(by: str) -> str:
    return _PERSONS_ID.sub("", by)
