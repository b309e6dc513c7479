"""Claude Code's stream-json protocol. A process holds one session."""

from __future__ import annotations

import asyncio
import base64
import uuid
from contextlib import suppress

from backends.agents.claude import records as wire
from backends.agents.claude.live.events import Progress
from backends.agents.claude.live.requests import Plans, respond
from backends.cli.live.json_lines import JsonLines
from backends.cli.live.protocol import PromptCallbacks, StartedProcess
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS
from backends.types import BackendEventResult, TurnRequest

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def connect(link: StartedProcess) -> ClaudeProcess:
    return ClaudeProcess(link)


class ClaudeProcess:
    """Both the connection and its only session. The launch has already chosen which."""

    def __init__(self, link: StartedProcess) -> None:
        self.id = link.new_session_id or link.context.request.session_id or ""
        self._link = link
        self._turn: PromptCallbacks | None = None
        self._inbox: asyncio.Queue[Json | None] = asyncio.Queue()
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._prompted = False
        self._interrupted = False
        self._plans = Plans(link.context.env)
        self._channel = JsonLines(link.process, self._receive, lambda: self._inbox.put_nowait(None))

    async def open(self, context: LaunchContext) -> ClaudeProcess:
        return self

    async def close(self) -> None:
        await self._channel.close()

    async def cancel(self) -> None:
        """This stops its sub-agents as well."""
        self._interrupted = True
        self._control("interrupt")

    async def prompt(self, turn: PromptCallbacks) -> BackendEventResult:
        message = await _user_message(turn.request)
        progress, transcript = Progress(), wire.Transcript()
        self._turn, self._prompted = turn, True
        try:
            with suppress(ConnectionError):  # the inbox may say why it ended
                self._channel.send(message)
            last_result = await self._follow(turn, message["uuid"], progress, transcript)
            if self._interrupted and progress.delegated:
                last_result |= await self._totals()
        finally:
            self._turn = None
            self._asking.clear()
        result = transcript.outcome(last_result, self.id, self._link.share)
        return progress.explain(result)

    async def _follow(
        self,
        turn: PromptCallbacks,
        message_id: str,
        progress: Progress,
        transcript: wire.Transcript,
    ) -> Json:
        """Returns the turn's last `result` record.

        A sub-agent works on after the first one. Its end wakes the main agent, which gives another.
        """
        result: Json | None = None
        while True:
            match record := await self._next_record():
                case {"type": "result"} if result or _answers(record, message_id):
                    result = record
                    if not progress.delegated:
                        return result
                case {"type": "result"}:
                    transcript.clear()
                case {"subtype": "session_state_changed", "state": "idle"} if result:
                    return result
                case {"type": "control_request"}:
                    self._ask(record, turn, progress.subagent_asking(record))
                case {"type": "control_cancel_request"}:
                    if asking := self._asking.pop(str(record.get("request_id")), None):
                        asking.cancel()
                case _:
                    transcript.read(record)
                    for event in progress.events(record):
                        await turn.emit(event)

    async def _totals(self) -> Json:
        """No result follows a sub-agent that was stopped, so its cost has to be asked for."""
        request_id = self._control("get_usage")
        response: Json = {}
        while response.get("request_id") != request_id:
            response = (await self._next_record()).get("response") or {}
        with suppress(*BAD_JSON_ERRORS):
            totals = response["response"]["session"]
            return {"total_cost_usd": totals["total_cost_usd"], "modelUsage": totals["model_usage"]}
        return {}

    async def _next_record(self) -> Json:
        record = await self._inbox.get()
        if record is None:
            raise ConnectionError("the process ended")
        return record

    def _control(self, subtype: str) -> str:
        request_id = uuid.uuid4().hex
        request = {"request_id": request_id, "request": {"subtype": subtype}}
        self._channel.send({"type": "control_request", **request})
        return request_id

    def _receive(self, record: Json, line: bytes) -> None:
        if self._turn and record.get("type") != "stream_event":
            self._turn.log(line)
        if self._turn or not self._prompted:
            self._inbox.put_nowait(record)
        elif record.get("type") == "control_request":
            self._ask(record, None)

    def _ask(self, record: Json, turn: PromptCallbacks | None, by_subagent: str = "") -> None:
        if "request_id" in record:
            response = respond(record, turn, self._plans, by_subagent)
            self._asking[str(record["request_id"])] = self._channel.answer(response)


def _answers(result: Json, message_id: str) -> bool:
    """An earlier turn's background shell brings a result that nobody asked for."""
    message_ids = result.get("user_message_uuids")
    return message_id in message_ids if message_ids else "origin" not in result


async def _user_message(request: TurnRequest) -> Json:
    envelope = {"type": "user", "uuid": str(uuid.uuid4())}
    if request.compact:
        return {**envelope, "message": {"role": "user", "content": wire.COMPACT}}
    images = await asyncio.to_thread(_images, request) if request.attachments else []
    message = {"role": "user", "content": [*images, {"type": "text", "text": request.prompt}]}
    # `client_composed` keeps slash commands and `@path` in the text from acting.
    return {**envelope, "message": message, "client_composed": True}


def _images(request: TurnRequest) -> list[Json]:
    blocks = []
    for each in request.attachments:
        if each.media_type in IMAGE_TYPES:
            with suppress(OSError):
                data = base64.b64encode(each.path.read_bytes()).decode()
                source = {"type": "base64", "media_type": each.media_type, "data": data}
                blocks.append({"type": "image", "source": source})
    return blocks
