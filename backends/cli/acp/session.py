"""One session of an ACP agent: opening it with the right settings, and prompting it."""

from __future__ import annotations

import asyncio
import base64
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from backends.cli.acp.dialect import as_text
from backends.cli.acp.prompt import AcpPrompt
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS, CallError, error_result
from backends.text import paragraphs
from backends.types import Attachment, BackendEventResult, ErrorKind, TurnRequest, Usage

if TYPE_CHECKING:
    from backends.cli.acp.connection import AcpConnection
    from backends.tools.mcp import ToolServer

LOGIN_REQUIRED = -32000
_NO_SUCH_METHOD = -32601
_SHORT_LIST = 100  # a longer list of sessions may have been cut off
_UNKNOWN_SESSION = re.compile(r"session (\S+ )?not found|unknown session", re.IGNORECASE)


class AgentError(CallError):
    """The agent answered a request with an error."""

    def __init__(self, message: str, kind: ErrorKind, code: int) -> None:
        super().__init__(message, kind)
        self.code = code


class AcpSession:
    def __init__(
        self, agent: AcpConnection, context: LaunchContext, opened: set[AcpSession]
    ) -> None:
        self.id = context.request.session_id or ""
        self._agent, self._context, self._dialect = agent, context, agent.dialect
        self._opened = opened
        self._resources = AsyncExitStack()
        self._tools: ToolServer | None = None
        self._options: list[Json] = []
        self._initial: dict[str, str] = {}  # the agent's own model and effort, by category
        self._current: dict[str, str] = {}
        self._told = ""  # the preamble that it has had
        self._tokens = 0  # in its context, when it last said
        self._turn: AcpPrompt | None = None
        opened.add(self)

    async def start(self) -> None:
        params = {"cwd": str(self._context.request.directory)}
        params |= self._dialect.session_params(self._context)
        state = await self._open({**params, "mcpServers": await self._servers()})
        self._options = state.get("configOptions") or []
        self._initial = {str(o.get("category")): o.get("currentValue", "") for o in self._options}
        if models := state.get("models"):
            self._initial.setdefault("model", models.get("currentModelId", ""))
        self._current = dict(self._initial)
        await self._set_mode(state.get("modes") or {})
        for name, value in self._dialect.options(self._context).items():
            if any(o["id"] == name and o.get("currentValue") != value for o in self._options):
                await self._set_option(name, value)

    async def prompt(self, turn: PromptCallbacks) -> BackendEventResult:
        request, context = turn.request, turn.context
        if request.directory != self._context.request.directory:
            raise CallError("The session belongs to another directory.", ErrorKind.SESSION_LOST)
        running = self._turn = AcpPrompt(turn, context, self._dialect, self.cancel)
        if not self._dialect.model_at_launch:
            await self._choose("model", request.model)
            await self._choose("thought_level", request.effort)
        preamble = self._dialect.preamble(context)
        content = await self._content(request, "" if preamble == self._told else preamble)
        tools = self._tools and self._tools.turn(request, turn.emit, turn.authorize)
        reply: Json = {"stopReason": "cancelled"}
        self._agent.turns[self.id] = running
        try:
            async with tools or nullcontext():
                if not running.stopped:
                    reply = await self._call("session/prompt", prompt=content)
                    await running.settle()
            result = running.result(str(reply.get("stopReason")))
        except AgentError as error:
            lost = error.code == -32002 or _UNKNOWN_SESSION.search(str(error))
            kind = ErrorKind.SESSION_LOST if lost else error.kind
            status = error.code if error.code > 0 else None
            result = running.failure or error_result(str(error), kind, status=status)
        finally:
            del self._agent.turns[self.id]
            self._turn = None
            await running.stop()
        if not result.is_error:  # some agents drop a failed prompt from the history
            self._told = preamble
        result = replace(result, usage=self._usage(running, reply), context=running.fill)
        return self._after_any_summary(result, request)

    async def cancel(self) -> None:
        if turn := self._turn:
            turn.stopped = True
            await self._agent.notify("session/cancel", {"sessionId": self.id})
            await turn.stop()

    async def close(self) -> None:
        try:
            if self._agent.can("sessionCapabilities", "close"):
                await self._call("session/close")
        finally:
            await self.release()

    async def release(self) -> None:
        self._opened.discard(self)
        self._agent.forget_commands(self.id)
        await self._resources.aclose()

    def _after_any_summary(
        self, result: BackendEventResult, request: TurnRequest
    ) -> BackendEventResult:
        """A context that has shrunk was summarised, and the preamble with it."""
        tokens = result.context.tokens if result.context else self._tokens
        if request.compact or tokens < self._tokens // 2:
            self._told = ""
        self._tokens = tokens
        # What agents report at the end of compacting is the size from before it.
        return replace(result, context=None) if request.compact else result

    async def _call(self, method: str, **params: object) -> Json:
        return await self._agent.call(method, {"sessionId": self.id, **params})

    async def _open(self, params: Json) -> Json:
        if not self.id:
            state = await self._agent.call_logged_in("session/new", params)
            if not isinstance(state.get("sessionId"), str):
                raise CallError("The agent started a session without an id.", ErrorKind.FAILED)
            self.id = state["sessionId"]
            return state
        if self._dialect.keeps_directory:
            here = (await self._agent.call("session/list", {"cwd": params["cwd"]}))["sessions"]
            if len(here) < _SHORT_LIST and self.id not in [each["sessionId"] for each in here]:
                raise CallError("No such session in this directory.", ErrorKind.SESSION_LOST)
        try:
            return await self._reopen({"sessionId": self.id, **params})
        except AgentError as error:
            # Agents share no code for an unknown session, and some give no reason at all.
            if error.code == LOGIN_REQUIRED or error.code > 0:
                raise
            raise CallError(f"Could not resume: {error}", ErrorKind.SESSION_LOST) from error

    async def _reopen(self, params: Json) -> Json:
        """Resuming is quicker than loading, which replays the history."""
        agent = self._agent
        if agent.can("sessionCapabilities", "resume"):
            try:
                return await agent.call_logged_in("session/resume", params)
            except AgentError as error:
                if error.code != _NO_SUCH_METHOD:  # some advertise it, and lack it
                    raise
        if not agent.capabilities.get("loadSession"):
            raise CallError("The agent cannot resume a session.", ErrorKind.SESSION_LOST)
        said = agent.replays[self.id] = []
        try:
            state = await agent.call_logged_in("session/load", params)
        finally:
            del agent.replays[self.id]
        preamble = self._dialect.preamble(self._context)
        if _is_in_force(preamble, said):
            self._told = preamble
        return state

    async def _servers(self) -> list[Json]:
        config, request = self._context.config, self._context.request
        if not (config.mcp_tools and self._dialect.takes_our_tools):
            return []
        if not self._agent.can("mcpCapabilities", "http"):
            gap = "The agent cannot use an MCP server over HTTP. Set ACP_MCP_TOOLS=false."
            raise CallError(gap, ErrorKind.FAILED)
        from backends.tools.mcp import serve_tools

        tools = await self._resources.enter_async_context(serve_tools(config, request.access))
        self._tools = tools
        headers = [{"name": name, "value": value} for name, value in tools.headers.items()]
        return [{"type": "http", "name": tools.name, "url": tools.url, "headers": headers}]

    async def _set_mode(self, modes: Json) -> None:
        option = self._option("mode")
        offered = _values(option) if option else [m["id"] for m in modes.get("availableModes", ())]
        current = option["currentValue"] if option else modes.get("currentModeId")
        mode = self._dialect.mode(self._context, offered)
        if mode is None or mode == current:
            return
        if mode not in offered:
            gap = f"The agent has no mode {mode!r}. It offers: {', '.join(offered) or 'none'}."
            raise CallError(gap, ErrorKind.FAILED)
        if option:
            await self._set_option(option["id"], mode)
        else:
            await self._call("session/set_mode", modeId=mode)

    async def _choose(self, category: str, wanted: str | None) -> None:
        value, option = wanted or self._initial.get(category), self._option(category)
        if not value or value == self._current.get(category):
            return
        if option and (wanted or value in _values(option)):
            await self._set_option(option["id"], value)
        elif category == "model":
            if "model" not in self._initial:
                gap = "The agent offers no choice of model. Name it in the agent's own settings."
                raise CallError(gap, ErrorKind.FAILED)
            await self._call("session/set_model", modelId=value)
            self._current[category] = value

    async def _set_option(self, name: str, value: str) -> None:
        try:
            reply = await self._call("session/set_config_option", configId=name, value=value)
        except AgentError as error:
            valid = next((_values(o) for o in self._options if o["id"] == name), [])
            gap = f"The agent refused {name} {value!r}: {error}\nIt offers: {', '.join(valid[:30])}"
            raise CallError(gap, ErrorKind.FAILED) from error
        self._options = reply.get("configOptions") or self._options
        for option in self._options:  # a new model may bring its own effort
            now = value if option["id"] == name else option.get("currentValue", "")
            self._current[str(option.get("category"))] = now

    def _option(self, category: str) -> Json | None:
        return next((o for o in self._options if o.get("category") == category), None)

    async def _compact_command(self) -> str:
        """A command that it does not know would go to the model, and seem to have worked."""
        if name := self._dialect.compact(await self._agent.commands(self.id)):
            return f"/{name}"
        raise CallError("The agent has no command that compacts a session.", ErrorKind.FAILED)

    async def _content(self, request: TurnRequest, preamble: str) -> list[Json]:
        if request.compact:
            return [{"type": "text", "text": await self._compact_command()}]
        text = {"type": "text", "text": as_text(paragraphs(preamble, request.prompt))}
        images = [each for each in request.attachments if each.media_type.startswith("image/")]
        if not images or not self._agent.can("promptCapabilities", "image"):
            return [text]
        try:
            return [text, *await asyncio.to_thread(_image_blocks, images)]
        except OSError as error:
            raise CallError(f"An image could not be read: {error}", ErrorKind.FAILED) from error

    def _usage(self, turn: AcpPrompt, reply: Json) -> Usage | None:
        if self._dialect.reports_steps:
            return turn.usage
        usage = _reported(reply)
        if turn.usage:  # these take in its sub-agents, which its own figure leaves out
            usage = replace(turn.usage, model=usage.model if usage else None)
        if turn.session_cost is None:
            return usage
        total = Usage(cost_usd=turn.session_cost)
        cost = self._agent.link.share(self.id, total, None).cost_usd
        return replace(usage or Usage(), cost_usd=cost)


def _is_in_force(preamble: str, messages: Sequence[str]) -> bool:
    """Whether the last of these messages to open as the preamble does holds all of it."""
    opening = preamble.partition("\n")[0]
    last = next((text for text in reversed(messages) if text.startswith(opening)), "")
    return last.startswith(f"{preamble}\n\n")


def _values(option: Json) -> list[str]:
    groups = [each.get("options") or [each] for each in option.get("options") or ()]
    return [each["value"] for group in groups for each in group if "value" in each]


def _image_blocks(images: Sequence[Attachment]) -> list[Json]:
    return [
        {
            "type": "image",
            "mimeType": image.media_type,
            "data": base64.b64encode(image.path.read_bytes()).decode(),
        }
        for image in images
    ]


def _reported(reply: Json) -> Usage | None:
    try:
        usage = reply["usage"]
        output, thought = int(usage["outputTokens"]), int(usage.get("thoughtTokens") or 0)
        models = (reply.get("_meta") or {}).get("quota", {}).get("model_usage") or [{}]
        return Usage(
            # Some count cached tokens as input, and others only in the total.
            prompt_tokens=max(usage["inputTokens"], usage["totalTokens"] - output - thought),
            completion_tokens=output + thought,
            cached_tokens=usage.get("cachedReadTokens") or 0,
            model=models[-1].get("model"),
        )
    except BAD_JSON_ERRORS:
        return None
