"""Claude Code's stream-json protocol. A process holds one session."""

from __future__ import annotations

import asyncio
import base64
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backends.agents import claude_wire as wire
from backends.agents.spec import Context, Json, home, merged
from backends.failures import MISSHAPEN, classify, reset_time
from backends.live.channel import Channel
from backends.live.session import Link, Turn
from backends.types import (
    BackendEventResult,
    ErrorKind,
    Event,
    Question,
    Retrying,
    Spent,
    TextDelta,
    ToolKind,
    ToolState,
    TurnRequest,
)

MAX_DIFFED_BYTES = 200_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def connect(link: Link) -> ClaudeProcess:
    return ClaudeProcess(link)


class ClaudeProcess:
    """Both the connection and its only session. The launch has already chosen which."""

    def __init__(self, link: Link) -> None:
        self.id = link.new_session_id or link.context.request.session_id or ""
        self._link = link
        self._turn: Turn | None = None
        self._inbox: asyncio.Queue[Json | None] = asyncio.Queue()
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._prompted = False
        self._plans = _Plans(link.context.env)
        self._channel = Channel(link.process, self._receive, lambda: self._inbox.put_nowait(None))

    async def open(self, context: Context) -> ClaudeProcess:
        return self

    async def close(self) -> None:
        await self._channel.close()

    async def cancel(self) -> None:
        request = {"request_id": uuid.uuid4().hex, "request": {"subtype": "interrupt"}}
        self._channel.send({"type": "control_request", **request})

    async def prompt(self, turn: Turn) -> BackendEventResult:
        mark, progress = str(uuid.uuid4()), _Progress()
        request = turn.request
        images = await asyncio.to_thread(_images, request) if request.attachments else []
        message = {"role": "user", "content": [*images, {"type": "text", "text": request.prompt}]}
        self._turn, self._prompted = turn, True
        try:
            with suppress(ConnectionError):  # the inbox may say why it ended
                # `client_composed` keeps slash commands and `@path` in the text from acting.
                self._channel.send(
                    {"type": "user", "uuid": mark, "message": message, "client_composed": True}
                )
            while (record := await self._inbox.get()) is not None:
                if record.get("type") == "result" and _answers(record, mark):
                    return progress.explain(wire.outcome(record, self.id, self._link.share))
                if record.get("type") == "control_request":
                    self._ask(record, turn)
                elif record.get("type") == "control_cancel_request":
                    if asking := self._asking.pop(str(record.get("request_id")), None):
                        asking.cancel()
                else:
                    for event in progress.events(record):
                        await turn.emit(event)
            raise ConnectionError("the process ended")
        finally:
            self._turn = None
            self._asking.clear()

    def _receive(self, record: Json, line: bytes) -> None:
        if self._turn and record.get("type") != "stream_event":
            self._turn.log(line)
        if self._turn or not self._prompted:
            self._inbox.put_nowait(record)
        elif record.get("type") == "control_request":  # from a task left in the background
            self._ask(record, None)

    def _ask(self, record: Json, turn: Turn | None) -> None:
        if "request_id" in record:
            response = _respond(record, turn, self._plans)
            self._asking[str(record["request_id"])] = self._channel.answer(response)


class _Plans:
    """Claude drafts a plan in a file of its own. The card comes when it asks to go ahead."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._folder = Path(env.get("CLAUDE_CONFIG_DIR") or home(env) / ".claude") / "plans"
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


def _answers(result: Json, mark: str) -> bool:
    """A finished background task brings a result that nobody asked for."""
    marks = result.get("user_message_uuids")
    return mark in marks if marks else "origin" not in result


def _images(request: TurnRequest) -> list[Json]:
    blocks = []
    for each in request.attachments:
        if each.media_type in IMAGE_TYPES:
            with suppress(OSError):
                data = base64.b64encode(each.path.read_bytes()).decode()
                source = {"type": "base64", "media_type": each.media_type, "data": data}
                blocks.append({"type": "image", "source": source})
    return blocks


async def _respond(record: Json, turn: Turn | None, plans: _Plans) -> Json:
    verdict = _deny("Nobody is there to ask. Try again in your next turn.")
    try:
        if turn and record["request"].get("subtype") == "can_use_tool":
            verdict = await _decide(record["request"], turn, plans)
    except MISSHAPEN:
        verdict = _deny("The request could not be read.")
    response = {"subtype": "success", "request_id": record["request_id"], "response": verdict}
    return {"type": "control_response", "response": response}


async def _decide(request: Json, turn: Turn, plans: _Plans) -> Json:
    name, arguments = request["tool_name"], request["input"]
    if name == "AskUserQuestion":
        answers = {}
        for each in arguments["questions"]:
            choices = tuple(choice["label"] for choice in each.get("options", ()))
            decision = await turn.authorize(Question(each["question"], choices))
            if not decision.allowed:
                return _deny(decision.text or "The question went unanswered.")
            answers[each["question"]] = decision.text
        return {"behavior": "allow", "updatedInput": {**arguments, "answers": answers}}
    if name == "ExitPlanMode":
        plan = arguments.get("plan") or "Stop planning and start the work?"
        decision = await turn.authorize(Question(plan, is_plan=True))
    else:
        shown = arguments
        if name == "Write":
            old = await asyncio.to_thread(_content, turn.request.directory, arguments["file_path"])
            shown = {**arguments, "old_string": old}
        call = wire.tool_call(request["tool_use_id"], name, shown)
        if plans.is_draft(call):
            call = replace(call, kind=ToolKind.THINK)
        decision = await turn.authorize(call)
    if decision.allowed:
        return {"behavior": "allow", "updatedInput": arguments}
    return _deny(decision.text or "The team denied this.")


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


class _Progress:
    """Turns one turn's records into events."""

    def __init__(self) -> None:
        self._calls: dict[str, ToolState] = {}
        self._counts: dict[str, int] = {}  # of the requests that have finished
        self._current: Json = {}  # the message being streamed
        self._spoke = False
        self._reset = ""

    def events(self, record: Json) -> list[Event]:
        with suppress(*MISSHAPEN):
            if record["type"] == "stream_event" and not record.get("parent_tool_use_id"):
                return self._streamed(record["event"])
            if record.get("subtype") == "api_retry":
                return [self._retrying(record)]
            if record["type"] == "rate_limit_event":
                limit = record["rate_limit_info"]
                self._reset = reset_time(limit["resetsAt"]) if limit["status"] == "rejected" else ""
            return [self._track(state) for state in wire.tool_states(record)]
        return []

    def explain(self, result: BackendEventResult) -> BackendEventResult:
        if result.error_kind is ErrorKind.RATE_LIMIT and self._reset:
            return replace(result, response_text=f"{result.response_text}\n{self._reset}")
        return result

    def _track(self, state: ToolState) -> ToolState:
        state = self._calls[state.id] = merged(self._calls.get(state.id), state)
        return state

    def _streamed(self, event: Json) -> list[Event]:
        match event:
            case {"type": "message_start", "message": message}:
                self._current = message
            case {"type": "content_block_start", "content_block": {"type": "text"}} if self._spoke:
                return [TextDelta("\n\n")]
            case {"delta": {"type": "text_delta", "text": text}}:
                self._spoke = True
                return [TextDelta(text)]
            case {"type": "message_delta", "usage": usage}:
                final = {key: count for key, count in usage.items() if count}
                for key, count in (self._current["usage"] | final).items():
                    if isinstance(count, int):
                        self._counts[key] = self._counts.get(key, 0) + count
                return [Spent(replace(wire.tokens(self._counts), model=self._current["model"]))]
        return []

    def _retrying(self, record: Json) -> Retrying:
        status, error = record.get("error_status"), str(record.get("error") or "")
        what = f"{status} {error}" if status else "no connection"
        wait = (record.get("retry_delay_ms") or 0) / 1000
        message = f"Claude's API failed ({what}). Trying again in {wait:.0f} s. {self._reset}"
        kind = classify(error, status) if status else ErrorKind.UNAVAILABLE
        return Retrying(kind, message.strip())
