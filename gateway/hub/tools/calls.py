"""Carries out one run's calls to the tools that need the chat."""

from __future__ import annotations

import asyncio

import structlog

from backends.text import clip, well_formed
from backends.tools.calls import MAX_OUTPUT, ToolError
from backends.types import Decision, PermissionOption
from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights
from gateway.hub.tools.chat_tool import ToolUse
from gateway.hub.tools.offer import chat_tools_of
from gateway.model.chat_errors import ChatError
from gateway.model.runner import ChatToolRequest, Progress
from gateway.model.turn import Turn
from gateway.store.errors import StoreError

_LIMIT_SECONDS = 120

log = structlog.get_logger()


class ChatToolCalls:
    def __init__(
        self, context: HubContext, rights: Rights, turn: Turn, tasks: asyncio.TaskGroup
    ) -> None:
        self._context = context
        self._rights = rights
        self._turn = turn
        self._tasks = tasks
        self._begun: dict[str, asyncio.Task[None]] = {}  # by the request's id

    def match(self, progress: Progress) -> None:
        """Begin each new request, and drop those for which the run no longer waits."""
        waiting = {request.id: request for request in progress.chat_requests}
        for request_id in self._begun.keys() - waiting.keys():
            self._begun.pop(request_id).cancel()
        for request in waiting.values():
            if request.id not in self._begun:
                self._begun[request.id] = self._tasks.create_task(self._answer(request))

    def cancel(self) -> None:
        for task in self._begun.values():
            task.cancel()

    async def _answer(self, request: ChatToolRequest) -> None:
        option = PermissionOption.DENY
        try:
            async with self._context.clock.timeout(_LIMIT_SECONDS):
                text = await self._run(request)
            option = PermissionOption.ALLOW
        except ToolError as error:
            text = str(error)
        except ChatError as error:
            text = f"The chat service failed: {error.for_people}"
        except TimeoutError:
            text = "The chat service did not answer in time."
        except StoreError:
            raise
        except Exception:
            log.exception("tool crashed", tool=request.tool)
            text = "The tool failed. The operator's log says why."
        text = clip(self._context.masker.mask(well_formed(text)), MAX_OUTPUT)
        await self._context.runner.answer(self._turn.run_id, request.id, Decision(option, text))

    async def _run(self, request: ChatToolRequest) -> str:
        use = ToolUse(self._context, self._rights, self._turn, f"{self._turn.run_id}:{request.id}")
        for offered in chat_tools_of(self._turn):
            if offered.tool.name == request.tool:
                return await offered.run(use, offered.tool.parse(request.arguments))
        raise ToolError(f"There is no tool `{request.tool}` here.")
