"""`!log`: the last turn's steps and words, as a file of plain text, which phones can show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from backends.text import paragraphs, well_formed
from backends.types import Folders, ToolStatus
from gateway.clock import SECOND
from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.request_text import request_of
from gateway.hub.errors import Rejected
from gateway.hub.policy.look_ups import if_it_answers
from gateway.model.chat import Reply
from gateway.model.connections import is_connection
from gateway.model.runner import INSIDE_THE_SANDBOX, File, Passage, ToolRecord
from gateway.model.turn import Turn, TurnResult, TurnState
from gateway.store import turn_log
from gateway.store.turn_log import TurnLog
from gateway.text import duration, one_line, plain, visible_prose
from gateway.tool_text.paths import in_prose
from gateway.tool_text.steps import in_words

_FILE_NAME = "turn-log.txt"
_STEP_CHARS = 300
_REQUEST_CHARS = 4_000
_MOST_LINES = 1_000  # of one run; a longer one loses its middle
_PERSONS_ID = re.compile(r" \(\S+\)(?=,|$)")  # the audit has it after the name

_NO_TURN = (
    "There is no turn to show here. For one that was answered in a thread, send `!log` there."
)
_IN_PRIVATE_THREAD = "The last turn may be in a private thread. Send `!log` in that thread."
# `ToolRecord.by`, where no person or named rule decided. The others read well after "by".
_WITHOUT_A_PERSON = {
    "the agent, without asking": "not asked",
    "no effect": "no approval needed",
    "read in the workspace": "no approval needed",
    "full access": "not asked, under full access",
    INSIDE_THE_SANDBOX: "not asked, inside the sandbox",
    "withdrawn": "withdrawn before anyone answered",
    "timeout": "nobody answered in time",
    "threadhand": "its card could not be shown",
    "private file": "denied, since the file is private",
    "no access": "denied, since tools are switched off",
    "malformed call": "denied, since it was malformed",
}


async def log(invocation: Invocation) -> Reply:
    context = invocation.tools.context
    found = await invocation.db.read(turn_log.latest, invocation.turn.conversation)
    if not found:
        return Reply(_NO_TURN)
    await _require_right_to_see(invocation, found.turn)

    conversation = await invocation.conversation()
    folders = _folders_of(found) or Folders(directory=conversation.directory)
    request = context.masker.mask(await request_of(context, found.turn, found.request))
    request = in_prose(request, folders)
    standing = _standing(found, context.clock.now())
    text = context.masker.mask(_text(found, request, standing, folders))
    file = File(_FILE_NAME, well_formed(visible_prose(text) + "\n").encode(), "text/plain")
    title = plain(one_line(request, 60))
    return Reply(f"The log of “{title}”. {plain(standing)}", files=(file,))


async def _require_right_to_see(invocation: Invocation, logged: Turn) -> None:
    """A channel's conversation may since have left that repository, and may span its threads."""
    context = invocation.tools.context
    if refusal := invocation.tools.rights.why_not_use_repository(invocation.person, logged):
        raise Rejected(refusal)
    if logged.place.thread and logged.place != invocation.turn.place:
        look_up = context.platform_of(logged.place).view_of(logged.place, invocation.person.id)
        view = await if_it_answers(context, look_up)
        if not view or view.is_private_thread:
            raise Rejected(_IN_PRIVATE_THREAD)


def _tool_calls(found: TurnLog) -> list[ToolRecord]:
    return [step for run in found.runs for step in run if isinstance(step, ToolRecord)]


def _folders_of(found: TurnLog) -> Folders | None:
    return next((each.call.folders for each in _tool_calls(found) if each.call.folders), None)


def _standing(found: TurnLog, now: int) -> str:
    turn = found.turn
    count = len(_tool_calls(found))
    steps = "1 step" if count == 1 else f"{count} steps"
    if turn.is_open:
        return f"Not finished: {steps} so far, in {duration((now - turn.started_at) / SECOND)}."
    if turn.state is TurnState.PAUSED:
        return f"Waits for Continue after {steps}."
    ending = "Ended with an error"
    if found.result in (TurnResult.ANSWERED, TurnResult.STOPPED):
        ending = found.result.capitalize()
    return f"{ending} after {steps}, in {duration((found.finished_at - turn.started_at) / SECOND)}."


def _text(found: TurnLog, request: str, standing: str, folders: Folders) -> str:
    turn = found.turn
    parts = [f"REQUEST from {turn.requester_name}", _beginning(request), "STEPS"]
    number = 1
    for position, run in enumerate(found.runs, 1):
        is_latest = position == len(found.runs)
        lines = list(_lines(run, number, folders, is_under_way=is_latest and turn.is_open))
        number += sum(isinstance(step, ToolRecord) for step in run)
        parts += _without_middle(lines)
        if not is_latest:
            parts.append("(The turn was interrupted here, and started again.)")
    parts.append(standing)
    if found.answer and not turn.is_open:
        parts.append(f"ANSWER from {found.backend}" if found.backend else "ANSWER")
        parts.append(in_prose(found.answer, folders))
    return paragraphs(*parts)


def _beginning(request: str) -> str:
    return request if len(request) <= _REQUEST_CHARS else f"{request[:_REQUEST_CHARS]}…"


def _without_middle(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    half = _MOST_LINES // 2
    return [*lines[:half], f"({len(lines) - 2 * half} entries are left out.)", *lines[-half:]]


def _lines(
    run: Sequence[Passage | ToolRecord], number: int, folders: Folders, *, is_under_way: bool
) -> Iterator[str]:
    """The agent's words are quoted, so that they cannot pass for a step or an approval."""
    for step in run:
        if isinstance(step, Passage):
            said = in_prose(step.text, folders)
            yield "\n".join(f"> {line}".rstrip() for line in said.splitlines())
            continue
        by_whom = "A sub-agent: " if step.call.by_subagent else ""
        what = in_words(step.call, _STEP_CHARS)
        yield f"{number}. {by_whom}{what}\n   {_result(step, is_under_way)}"
        number += 1


def _result(record: ToolRecord, is_under_way: bool) -> str:
    if record.verdict == "waiting":
        return "Waits for approval" if is_under_way else "Not run: nobody answered"
    if record.verdict == "denied":
        return f"Not run: {_decision(record, 'denied')}"
    if is_connection(record.call):
        return f"Let through: {_decision(record, 'allowed')}"
    unfinished = "Running" if is_under_way else "Cut short"
    ending = {ToolStatus.DONE: "Done", ToolStatus.FAILED: "Failed", ToolStatus.RUNNING: unfinished}
    return f"{ending[record.call.status]}: {_decision(record, 'allowed')}"


def _decision(record: ToolRecord, verb: str) -> str:
    if not record.by:
        return "not asked"
    if record.by.startswith("conversation grant"):
        return "allowed earlier for this conversation"
    return _WITHOUT_A_PERSON.get(record.by) or f"{verb} by {_PERSONS_ID.sub('', record.by)}"
