"""Talks to a Claude Code process that stays alive between calls. It holds one session."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace

from backends.agents.claude.live.control import control_request
from backends.agents.claude.live.events import EventTranslator
from backends.agents.claude.live.message import user_message
from backends.agents.claude.live.requests import PlanDrafts, is_form, respond
from backends.agents.claude.live.shells import BackgroundShells
from backends.agents.claude.result import ResultBuilder
from backends.cli.denial_reasons import UnheardReasons
from backends.cli.live.json_lines import JsonLines
from backends.cli.live.protocol import PromptCallbacks, StartedProcess
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS, with_reset_notice
from backends.types import BackendEventResult


async def connect(started: StartedProcess) -> ClaudeProcess:
    """Returns at once, since Claude Code has no handshake."""
    return ClaudeProcess(started)


class ClaudeProcess:
    """Both the `Connection` and its only `Session`, which the launch's arguments have chosen."""

    def __init__(self, started: StartedProcess) -> None:
        self.id = started.new_session_id or started.context.request.session_id or ""
        self._share = started.share
        self._plan_drafts = PlanDrafts(started.context)
        self._callbacks: PromptCallbacks | None = None  # None between calls
        self._inbox: asyncio.Queue[Json | None] = asyncio.Queue()  # None: the process has ended
        self._responses: dict[str, asyncio.Task[None]] = {}  # to its requests, by their id
        # A declined form has no room for a reason, so that follows as one more prompt.
        self._form_reasons: UnheardReasons | None = None
        self._was_prompted = False
        self._was_interrupted = False
        self._channel = JsonLines(started.process, self._on_record, self._on_process_ended)
        self._shells: BackgroundShells | None = None
        if started.tasks:
            self._shells = BackgroundShells(self.id, started.tasks, self._send_if_alive)
            self._shells.register_hooks()

    async def open(self, context: LaunchContext) -> ClaudeProcess:
        return self

    async def close(self) -> None:
        await self._channel.close()

    async def cancel(self) -> None:
        """Interrupts the main agent, and with it all sub-agents."""
        self._was_interrupted = True
        self._send_control_request("interrupt")

    async def prompt(self, callbacks: PromptCallbacks) -> BackendEventResult:
        message = await user_message(callbacks.request)
        self._form_reasons = UnheardReasons(callbacks.authorize)
        translator = EventTranslator()
        builder = ResultBuilder()
        self._callbacks = callbacks
        self._was_prompted = True
        try:
            last_result = await self._exchange(message, callbacks, translator, builder)
            while not (self._was_interrupted or last_result.get("is_error")):
                if not (reasons := self._form_reasons.take()):
                    break
                follow_up = replace(callbacks.request, prompt=reasons, attachments=())
                message = await user_message(follow_up)
                last_result = await self._exchange(message, callbacks, translator, builder)
            # No result follows a sub-agent that was stopped, so its cost has to be asked for.
            if self._was_interrupted and translator.has_delegated:
                last_result |= await self._ask_for_totals()
        finally:
            self._callbacks = None
            self._was_interrupted = False
            self._responses.clear()
            if self._shells:
                self._shells.end_call()
        result = builder.build(last_result, self.id, self._share)
        return with_reset_notice(result, translator.reset_notice)

    async def _exchange(
        self,
        message: Json,
        callbacks: PromptCallbacks,
        translator: EventTranslator,
        builder: ResultBuilder,
    ) -> Json:
        """Sends a message, handles records until it is answered, and returns the last `result`.

        A sub-agent may work on after the first result. Its end wakes the main agent, which gives
        another. So a call that has delegated is over only when Claude Code says that it is idle.
        """
        if self._shells:
            self._shells.expect_prompt(callbacks.request.prompt)
        self._send_if_alive(message)
        result: Json | None = None
        while True:
            record = await self._next_record()
            match record:
                case {"type": "result"} if result or _is_answer_to(message["uuid"], record):
                    result = record
                    if not translator.has_delegated:
                        return result
                case {"type": "result"}:
                    builder.discard_text()
                case {"subtype": "session_state_changed", "state": "idle"} if result:
                    return result
                case {"type": "control_request"}:
                    self._start_response(record, callbacks, translator.task_of_requester(record))
                case {"type": "control_cancel_request"}:
                    self._cancel_response(record)
                case _:
                    builder.read(record)
                    for event in translator.translate(record):
                        await callbacks.emit(event)

    async def _ask_for_totals(self) -> Json:
        """The session's running totals, under the names that a `result` record gives them."""
        request_id = self._send_control_request("get_usage")
        response: Json = {}
        while response.get("request_id") != request_id:
            record = await self._next_record()
            response = record.get("response") or {}
        with suppress(*BAD_JSON_ERRORS):
            totals = response["response"]["session"]
            return {"total_cost_usd": totals["total_cost_usd"], "modelUsage": totals["model_usage"]}
        return {}

    async def _next_record(self) -> Json:
        record = await self._inbox.get()
        if record is None:
            raise ConnectionError("the process ended")
        return record

    def _send_if_alive(self, record: Json) -> None:
        with suppress(ConnectionError):  # the records in the inbox may say why it ended
            self._channel.send(record)

    def _send_control_request(self, subtype: str) -> str:
        """Sends a request, and returns its id."""
        record = control_request({"subtype": subtype})
        self._channel.send(record)
        return str(record["request_id"])

    def _start_response(
        self, request: Json, callbacks: PromptCallbacks | None, by_subagent: str = ""
    ) -> None:
        """Responds in a task of its own, since a person may take long to decide."""
        if "request_id" in request:
            if callbacks and self._form_reasons and is_form(request):
                callbacks = replace(callbacks, authorize=self._form_reasons.authorize)
            response = respond(request, callbacks, self._plan_drafts, by_subagent)
            self._responses[str(request["request_id"])] = self._channel.answer(response)

    def _cancel_response(self, cancellation: Json) -> None:
        if response := self._responses.pop(str(cancellation.get("request_id")), None):
            response.cancel()

    def _on_record(self, record: Json, line: bytes) -> None:
        if self._shells and self._shells.intercept(record):
            return
        if self._callbacks:
            if record.get("type") != "stream_event":
                self._callbacks.log(line)
            self._inbox.put_nowait(record)
        elif not self._was_prompted:  # such as why it could not start: kept for the first call
            self._inbox.put_nowait(record)
        elif record.get("type") == "control_request":  # from a task left in the background
            self._start_response(record, callbacks=None)

    def _on_process_ended(self) -> None:
        self._inbox.put_nowait(None)


def _is_answer_to(message_id: str, result: Json) -> bool:
    """Whether a `result` record answers our message.

    The end of an earlier call's background shell brings a result too. Such a one has an `origin`.
    """
    if answered_ids := result.get("user_message_uuids"):
        return message_id in answered_ids
    return "origin" not in result
