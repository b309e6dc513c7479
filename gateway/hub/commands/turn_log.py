"""`!log`: the last turn's steps and words, as a file of plain text, which phones can show."""

from __future__ import annotations

from backends.text import paragraphs, well_formed
from backends.types import Folders
from gateway.clock import SECOND
from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.log_steps import StepWriter, without_doubles
from gateway.hub.commands.request_text import request_of
from gateway.hub.errors import Rejected
from gateway.hub.look_ups import if_it_answers
from gateway.masking import Masker
from gateway.model.chat import Reply
from gateway.model.runner import File, Passage
from gateway.model.turn import Turn, TurnResult, TurnState
from gateway.store import turn_log
from gateway.store.turn_log import Entry, ToolStep, TurnLog
from gateway.text import duration, one_line, plain, visible_prose
from gateway.tool_text.paths import in_prose

_FILE_NAME = "turn-log.txt"
_REQUEST_CHARS = 4_000
_MOST_LINES = 1_000  # of one run; a longer one loses its middle

_NO_TURN = (
    "There is no turn to show here. For one that was answered in a thread, send `!log` there."
)
_IN_PRIVATE_THREAD = "The last turn may be in a private thread. Send `!log` in that thread."


async def log(invocation: Invocation) -> Reply:
    context = invocation.tools.context
    found = await invocation.db.read(turn_log.latest, invocation.turn.conversation)
    if not found:
        return Reply(_NO_TURN)
    await _require_right_to_see(invocation, found.turn)
    found = without_doubles(found)

    conversation = await invocation.conversation()
    folders = _folders_of(found) or Folders(directory=conversation.directory)
    request = context.masker.mask(await request_of(context, found.turn, found.request))
    request = in_prose(request, folders)
    standing = _standing(found, context.clock.now())
    text = context.masker.mask(_text(found, request, standing, folders, context.masker))
    file = File(_FILE_NAME, well_formed(visible_prose(text) + "\n").encode(), "text/plain")
    title = plain(one_line(request, 60))
    return Reply(f"The log of “{title}”. {plain(standing)}", files=(file,))


async def _require_right_to_see(invocation: Invocation, logged: Turn) -> None:
    """The logged turn may have run in another repository, or in a private thread."""
    context = invocation.tools.context
    if refusal := invocation.tools.rights.why_not_use_repository(invocation.person, logged):
        raise Rejected(refusal)
    if logged.place.thread and logged.place != invocation.turn.place:
        look_up = context.platform_of(logged.place).view_of(logged.place, invocation.person.id)
        view = await if_it_answers(context, look_up)
        if not view or view.is_private_thread:
            raise Rejected(_IN_PRIVATE_THREAD)


def _entries(found: TurnLog) -> list[Entry]:
    return [entry for run in found.runs for entry in run.entries]


def _folders_of(found: TurnLog) -> Folders | None:
    calls = [entry.record.call for entry in _entries(found) if isinstance(entry, ToolStep)]
    return next((call.folders for call in calls if call.folders), None)


def _standing(found: TurnLog, now: int) -> str:
    turn = found.turn
    count = sum(not isinstance(entry, Passage) for entry in _entries(found))
    steps = "1 step" if count == 1 else f"{count} steps"
    if turn.is_open:
        return f"Not finished: {steps} so far, in {duration((now - turn.started_at) / SECOND)}."
    if turn.state is TurnState.PAUSED:
        return f"Paused after {steps}. A button under its reply lets it go on."
    ending = "Ended with an error"
    if found.result in (TurnResult.ANSWERED, TurnResult.SILENT, TurnResult.STOPPED):
        ending = found.result.capitalize()
    return f"{ending} after {steps}, in {duration((found.finished_at - turn.started_at) / SECOND)}."


def _text(found: TurnLog, request: str, standing: str, folders: Folders, masker: Masker) -> str:
    turn = found.turn
    parts = [f"REQUEST from {turn.requester_name}", _beginning(request), "STEPS"]
    writer = StepWriter(folders, masker)
    for run in found.runs:
        is_latest = run is found.runs[-1]
        is_under_way = is_latest and turn.is_open
        parts += _without_middle(
            [writer.write(each, is_under_way=is_under_way) for each in run.entries]
        )
        if run.error and (turn.is_open or not is_latest):  # else the error is the answer
            where = f" on {run.failed_backend}" if run.failed_backend else ""
            onward = "waits to start again" if is_latest else "was started again"
            parts.append(
                f"(The turn failed here{where}, and {onward}.)\n{writer.quoted(run.error)}"
            )
        elif not is_latest:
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
