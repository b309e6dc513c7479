"""One session of an ACP agent."""

from __future__ import annotations

import re
from dataclasses import replace

from backends.cli.acp.agent import AcpAgent
from backends.cli.acp.content import as_plain_message, image_blocks, is_latest_preamble, text_block
from backends.cli.acp.opening import OpenedSession, new_session, resume_session
from backends.cli.acp.prompt import AcpPrompt
from backends.cli.acp.rpc import RESOURCE_NOT_FOUND, AgentError
from backends.cli.acp.settings import SessionSettings
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import BAD_JSON_ERRORS, CallError, error_result
from backends.text import paragraphs
from backends.toolbox import SERVER_NAME
from backends.types import BackendEventResult, ContextFill, ErrorKind, TurnRequest, Usage
from backends.usage import total_usage

_UNKNOWN_SESSION = re.compile(r"session (\S+ )?not found|unknown session", re.IGNORECASE)


class AcpSession:
    """Sends prompts to one session. Make one with `open`."""

    def __init__(self, agent: AcpAgent, context: LaunchContext, opened: OpenedSession) -> None:
        self.id = opened.id
        self._agent = agent
        self._dialect = agent.dialect
        self._directory = context.request.directory
        self._settings = SessionSettings(agent, opened)
        self._running_prompt: AcpPrompt | None = None
        self._context_tokens = 0  # as the agent last reported them
        self._known_preamble = ""  # the one that the agent has in its context already
        if opened.replayed:
            preamble = self._dialect.preamble(context)
            if is_latest_preamble(preamble, opened.replayed):
                self._known_preamble = preamble

    @classmethod
    async def open(cls, agent: AcpAgent, context: LaunchContext) -> AcpSession:
        """Resumes the request's session, or starts one."""
        params: Json = {"cwd": str(context.request.directory)}
        params |= agent.dialect.session_params(context)
        if "mcpServers" not in params:  # a dialect may have its own way to name our server
            params["mcpServers"] = _our_servers(agent, context)

        session_id = context.request.session_id
        try:
            if session_id:
                opened = await resume_session(agent, session_id, params)
            else:
                opened = await new_session(agent, params)
                session_id = opened.id
            session = cls(agent, context, opened)
            await session._settings.apply_dialect(context)
        except BaseException:
            if session_id:
                agent.router.forget_commands(session_id)
            raise
        return session

    async def prompt(self, callbacks: PromptCallbacks) -> BackendEventResult:
        request = callbacks.request
        if request.directory != self._directory:
            raise CallError("The session belongs to another directory.", ErrorKind.SESSION_LOST)
        # Made first, so that a `cancel` during the preparations keeps it from being sent.
        prompt = AcpPrompt(callbacks, self._dialect, self._send_cancel)
        self._running_prompt = prompt
        if not self._dialect.model_at_launch:
            await self._settings.choose_model(request.model, request.effort)
        preamble = self._dialect.preamble(callbacks.context)
        content = await self._content(request, preamble)

        replies: list[Json] = []
        stop_reason = "cancelled"
        try:
            with self._agent.router.routing_to(self.id, prompt):
                while content and not prompt.is_stopped:
                    replies.append(await self._request("session/prompt", prompt=content))
                    stop_reason = str(replies[-1].get("stopReason"))
                    await prompt.wait_for_subagents()
                    follow_up = prompt.follow_up(stop_reason)
                    content = [text_block(as_plain_message(follow_up))] if follow_up else []
            result = prompt.result(stop_reason)
        except AgentError as error:
            result = prompt.failure or _result_of_error(error)
        finally:
            self._running_prompt = None
            await prompt.stop()

        if not result.is_error:  # some agents drop a failed prompt from the history
            self._known_preamble = preamble
        self._notice_compaction(request, prompt.context_fill)
        # The size that agents report at the end of compacting is the one from before it.
        context_fill = None if request.compact else prompt.context_fill
        return replace(result, usage=self._usage(prompt, replies), context=context_fill)

    async def cancel(self) -> None:
        if self._running_prompt:
            await self._running_prompt.cancel()

    async def close(self) -> None:
        try:
            if self._agent.supports("sessionCapabilities", "close"):
                await self._request("session/close")
        finally:
            self._agent.router.forget_commands(self.id)

    async def _request(self, method: str, **params: object) -> Json:
        return await self._agent.channel.request(method, {"sessionId": self.id, **params})

    async def _send_cancel(self) -> None:
        await self._agent.channel.notify("session/cancel", {"sessionId": self.id})

    async def _content(self, request: TurnRequest, preamble: str) -> list[Json]:
        if request.compact:
            return [text_block(await self._compact_command())]
        text = request.prompt
        if preamble != self._known_preamble:
            text = paragraphs(preamble, text)
        blocks = [text_block(as_plain_message(text))]
        if self._agent.supports("promptCapabilities", "image"):
            blocks += await image_blocks(request.attachments)
        return blocks

    async def _compact_command(self) -> str:
        """The agent's command for compacting. Raises `CallError` if it has none.

        A command that the agent does not know would go to the model, and seem to have worked.
        """
        advertised = await self._agent.router.advertised_commands(self.id)
        if command := self._dialect.compact(advertised):
            return f"/{command}"
        raise CallError("The agent has no command that compacts a session.", ErrorKind.FAILED)

    def _notice_compaction(self, request: TurnRequest, context_fill: ContextFill | None) -> None:
        """After a compaction, has the next prompt send the preamble again: it may have been lost.

        Agents also compact by themselves. We assume that when the context shrinks to under half.
        """
        tokens = context_fill.tokens if context_fill else self._context_tokens
        if request.compact or tokens < self._context_tokens // 2:
            self._known_preamble = ""
        self._context_tokens = tokens

    def _usage(self, prompt: AcpPrompt, replies: list[Json]) -> Usage | None:
        if self._dialect.usage_from_signals:
            return prompt.signalled_usage
        usages = [usage for reply in replies if (usage := _usage_in_reply(reply))]
        usage = total_usage(usages) if usages else None
        if prompt.signalled_usage:  # it includes the sub-agents, which the reply leaves out
            model = usage.model if usage else None
            usage = replace(prompt.signalled_usage, model=model)
        if prompt.session_cost is None:
            return usage
        session_total = Usage(cost_usd=prompt.session_cost)
        share = self._agent.started.share(self.id, session_total, None)
        return replace(usage or Usage(), cost_usd=share.cost_usd)


def _our_servers(agent: AcpAgent, context: LaunchContext) -> list[Json]:
    if not context.door:
        return []
    if not agent.supports("mcpCapabilities", "http"):
        if context.config.mcp_tools:
            problem = "The agent cannot use an MCP server over HTTP. Set ACP_MCP_TOOLS=false."
            raise CallError(problem, ErrorKind.FAILED)
        return []
    headers = [{"name": name, "value": value} for name, value in context.door.headers.items()]
    return [{"type": "http", "name": SERVER_NAME, "url": context.door.url, "headers": headers}]


def _result_of_error(error: AgentError) -> BackendEventResult:
    is_lost = error.code == RESOURCE_NOT_FOUND or _UNKNOWN_SESSION.search(str(error))
    kind = ErrorKind.SESSION_LOST if is_lost else error.kind
    return error_result(str(error), kind, status=error.http_status)


def _usage_in_reply(reply: Json) -> Usage | None:
    try:
        counts = reply["usage"]
        written = int(counts["outputTokens"]) + int(counts.get("thoughtTokens") or 0)
        quota = (reply.get("_meta") or {}).get("quota", {})
        models = quota.get("model_usage")
        return Usage(
            # Some agents count cached tokens as input, and others only in the total.
            prompt_tokens=max(counts["inputTokens"], counts["totalTokens"] - written),
            completion_tokens=written,
            cached_tokens=counts.get("cachedReadTokens") or 0,
            model=models[-1].get("model") if models else None,
        )
    except BAD_JSON_ERRORS:
        return None
