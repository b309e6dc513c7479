"""Speaks JSON-RPC with one of Codex's app servers."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Collection, Coroutine
from typing import Any

from backends.agents.codex.errors import SESSION_LOST
from backends.cli.live.call_processes import end_strays
from backends.cli.live.json_lines import JsonLines
from backends.cli.records import Json
from backends.errors import CallError
from backends.process.spawn import Process
from backends.process.tasks import uninterrupted
from backends.types import ErrorKind

THREAD_VARIABLE = "CODEX_THREAD_ID"  # in a command's environment, the thread that ran it
_METHOD_NOT_FOUND = -32601
_REFUSALS: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/tool/requestUserInput": {"answers": {}},
    # This one is always refused, since a permission would last beyond one tool call.
    "item/permissions/requestApproval": {"permissions": {}},
    "mcpServer/elicitation/request": {"action": "decline"},
}


class AppServerClient:
    """Sends requests and awaits their responses.

    The server's own requests and its notifications go to `on_message`, each with its raw line.
    """

    def __init__(
        self,
        process: Process,
        on_message: Callable[[Json, bytes], None],
        on_process_ended: Callable[[], None],
    ) -> None:
        self._process = process
        self._on_message = on_message
        self._on_process_ended = on_process_ended
        self._request_ids = itertools.count(1)
        self._awaited_responses: dict[int, asyncio.Future[Json]] = {}
        self._channel = JsonLines(process, self._receive, self._process_ended)

    async def request(self, method: str, params: Json) -> Json:
        """Returns the response's result. Raises `CallError` if the response is an error."""
        request_id = next(self._request_ids)
        awaited: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._awaited_responses[request_id] = awaited
        try:
            self._channel.send({"id": request_id, "method": method, "params": params})
            response = await awaited
        finally:
            del self._awaited_responses[request_id]
        if error := response.get("error"):
            kind = ErrorKind.SESSION_LOST if SESSION_LOST.search(error["message"]) else None
            raise CallError(f"Codex: {error['message']}", kind)
        return response.get("result") or {}

    def notify(self, method: str) -> None:
        self._channel.send({"method": method})

    def respond_when_ready(self, response: Coroutine[Any, Any, Json]) -> None:
        """Sends the response in the background, since a person may take long to decide."""
        self._channel.answer(response)

    def refuse(self, request: Json) -> None:
        self._channel.send(refusal(request))

    async def end_commands_of(self, subagent_thread_ids: Collection[str]) -> None:
        """Ends what these sub-agents left running. The adapter does so only for main threads."""
        if subagent_thread_ids:
            owners = dict.fromkeys(subagent_thread_ids, True)
            ending = asyncio.to_thread(end_strays, self._process, None, THREAD_VARIABLE, owners)
            await uninterrupted(ending)

    async def close(self) -> None:
        await self._channel.close()

    def _receive(self, record: Json, line: bytes) -> None:
        # An id does not mark a response: the server's own requests are numbered as ours are.
        if "method" in record:
            self._on_message(record, line)
            return
        awaited = self._awaited_responses[record["id"]]
        if not awaited.done():
            awaited.set_result(record)

    def _process_ended(self) -> None:
        for awaited in self._awaited_responses.values():
            if not awaited.done():
                awaited.set_exception(ConnectionError("the process ended"))
        self._on_process_ended()


def refusal(request: Json) -> Json:
    """The response that says no to one of the server's requests."""
    if result := _REFUSALS.get(request["method"]):
        return {"id": request["id"], "result": result}
    return {"id": request["id"], "error": {"code": _METHOD_NOT_FOUND, "message": "Not supported"}}
