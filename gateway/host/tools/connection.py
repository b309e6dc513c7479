"""One connection to a server, through the `mcp` library. It is slow to import.

The library declines what a server asks of us: a model's answer, a person's, or our folders.
"""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from backends.process.tasks import first_error
from backends.text import clip, well_formed
from backends.toolbox import SERVER_NAME
from gateway.host.tools.errors import CallFailed, CallUnanswered, ServerDown
from gateway.host.tools.http import HttpLink
from gateway.host.tools.listings import well_formed_tool
from gateway.host.tools.stdio import StdioLink
from gateway.settings.servers.definitions import HttpServer, ServerDefinition
from gateway.text import duration

MAX_LISTED_TOOLS = 500
_MAX_PAGES = 100
_MAX_ERROR_CHARS = 2_000
_UNSURE = "The call may have taken effect all the same."

# It logs a traceback for each lost connection, whose cause we report in words.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)

Link = StdioLink | HttpLink
Json = dict[str, Any]  # as it is on the wire


class Connection:
    def __init__(self, client: Client, link: Link) -> None:
        self._client = client
        self._link = link

    async def list_tools(self, seconds: float) -> list[Json]:
        """Raises `ServerDown`."""
        tools: list[types.Tool] = []
        cursor = None
        try:
            async with asyncio.timeout(seconds):
                for _ in range(_MAX_PAGES):
                    page = await self._client.list_tools(cursor=cursor)
                    tools += page.tools
                    cursor = page.next_cursor
                    if not cursor or len(tools) >= MAX_LISTED_TOOLS:
                        break
        except TimeoutError:
            raise ServerDown(self._link.explain(_silent_for(seconds))) from None
        except (MCPError, ValidationError) as error:
            has_tools = self._client.server_capabilities.tools is not None
            if not has_tools and getattr(error, "code", None) == types.METHOD_NOT_FOUND:
                return []  # it has only prompts or resources
            raise ServerDown(self._link.explain(_symptom(error))) from None
        return [_as_json(tool) for tool in tools[:MAX_LISTED_TOOLS]]

    async def call(self, tool: str, arguments: Json, seconds: float) -> Json:
        """Raises `CallFailed`. If this is cancelled, the library tells the server."""
        # A model may write half an emoji, which no transport could send.
        arguments = json.loads(well_formed(json.dumps(arguments, ensure_ascii=False)))
        try:
            async with asyncio.timeout(seconds):
                # The session sends the call once, whereas `Client.call_tool` repeats it after some
                # refusals.
                result = await self._client.session.call_tool(tool, arguments)
        except TimeoutError:
            cause = f"It did not answer in {duration(seconds)}, and was told to stop."
            raise CallUnanswered(f"{cause} {_UNSURE}") from None
        except SessionNotFoundError:
            raise CallUnanswered("It had ended our session, and did nothing.") from None
        except ConnectionClosedError as error:
            cause = self._link.explain(_symptom(error))
            raise CallUnanswered(f"{cause}\n{_UNSURE}") from None
        except Exception as error:  # whatever a server sends, it fails only this call
            if isinstance(self._link, HttpLink) and self._link.refusal:
                raise CallUnanswered(f"{self._link.refusal} {_symptom(error)}") from None
            raise CallFailed(_symptom(error)) from None
        return _as_json(result)


@asynccontextmanager
async def connect(
    server: ServerDefinition,
    *,
    base_env: Mapping[str, str],
    state_dir: Path | None,
    seconds: float,
    on_change: Callable[[], None],
) -> AsyncIterator[Connection]:
    """Every failure, within the block too, is raised as `ServerDown`.

    `on_change` is called when its tools have changed, or its process has ended.
    """

    def new_link() -> Link:
        if isinstance(server, HttpServer):
            return HttpLink(server)
        return StdioLink(server, base_env, state_dir, on_end=on_change)

    async def on_message(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            on_change()

    async def enter(mode: str) -> Client:
        client = Client(
            link.streams(),
            mode=mode,
            client_info=types.Implementation(name=SERVER_NAME, version="1"),
            message_handler=on_message,
            validate_tool_results=False,
            cache=None,
            middleware=[_mend_listings],
        )
        return await stack.enter_async_context(client)

    link = new_link()
    try:
        async with asyncio.timeout(seconds) as limit, AsyncExitStack() as stack:
            try:
                # The handshake comes first, since some servers exit at any other first message.
                client = await enter("legacy")
            except Exception as error:
                if not _wants_newer_protocol(first_error(error)):
                    raise
                link = new_link()
                client = await enter("auto")
            limit.reschedule(None)
            yield Connection(client, link)
    except Exception as group:
        cause = first_error(group)
        if isinstance(cause, ServerDown):
            raise cause from None
        symptom = _silent_for(seconds) if isinstance(cause, TimeoutError) else _symptom(cause)
        raise ServerDown(link.explain(symptom)) from None


async def _mend_listings(message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
    """Repair each tool in a listing. The library would refuse the whole list for one bad tool."""
    result = await send(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    return {**result, "tools": list(filter(None, map(well_formed_tool, result["tools"])))}


def _wants_newer_protocol(error: BaseException) -> bool:
    refusals = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
    return isinstance(error, MCPError) and error.code in refusals


def _silent_for(seconds: float) -> str:
    return f"It did not answer in {duration(seconds)}."


def _symptom(error: BaseException) -> str:
    """The error in a sentence for people. A link's `explain` may know a better cause."""
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    said = clip(str(error), _MAX_ERROR_CHARS).rstrip(".")
    match error:
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return f"It cannot be reached: {said or 'no answer'}. Check its url, and that it runs."
        case ConnectionClosedError() | httpx2.TransportError():
            return "The connection to it was lost."
        case ValidationError():
            place = ".".join(map(str, error.errors()[0]["loc"]))
            return f"Its answer does not follow the MCP protocol, at {place or 'its start'}."
        case MCPError():
            return f"It answered with an error: {said}."
    return f"It failed: {said or type(error).__name__}."


def _as_json(model: types.Tool | types.CallToolResult) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
