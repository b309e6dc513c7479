"""The tools that one run's agent is offered."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from typing import Any

from backends.toolbox import OUR_TOOLS_PREFIX, SuppliedTool, ToolListing, ToolOutput
from backends.tools.calls import ToolError
from backends.types import Access, BackendAdapter
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.supply import Supply
from gateway.host.progress import RunProgress
from gateway.host.tools.servers import TeamServers
from gateway.model.runner import RunSpec
from gateway.text import code

MAX_CHAT_CALLS = 30  # in one run
_MAX_ARGUMENT_CHARS = 50_000  # they travel in every snapshot of the run


class Toolbox:
    """Leaves out the tools whose every call would be refused, and starts no server for those."""

    def __init__(
        self, spec: RunSpec, progress: RunProgress, rules: Rules, servers: TeamServers
    ) -> None:
        self.servers_down: tuple[str, ...] = ()  # as `tools_for` last found them
        self._spec = spec
        self._progress = progress
        self._rules = rules
        self._servers = servers
        self._supply = Supply.of_run(spec)
        self._told_problems: set[str] = set()
        self._chat_calls = 0

    async def tools_for(self, adapter: BackendAdapter) -> tuple[SuppliedTool, ...]:
        if self._spec.access is Access.NONE:
            return ()
        servers = self._usable_servers()
        if not adapter.capabilities.supplied_tools:
            if servers and self._is_new_to(adapter):
                self._tell_once(_goes_without(adapter.name, servers))
            return ()
        of_servers = await self._servers.tools_of(
            servers,
            may_run=self._may_run,
            # A run that stays silent posts no notice, so the conversation must not count as told.
            conversation="" if self._spec.may_stay_silent else self._spec.conversation,
            tell=self._tell_once,
        )
        self.servers_down = of_servers.down
        for problem in of_servers.problems:
            self._tell_once(problem)
        chat_tools = map(self._chat_tool, self._spec.tools.chat_tools)
        return (*filter(self._may_run, chat_tools), *of_servers.tools)

    def _usable_servers(self) -> list[str]:
        offered = self._spec.tools.servers
        return [
            server
            for server in (self._servers.names if offered is None else offered)
            if self._rules.may_use_server(server, self._spec.access, self._supply)
        ]

    def _may_run(self, tool: SuppliedTool) -> bool:
        supply = replace(self._supply, names=frozenset([tool.full_name]))
        return self._rules.may_run(tool.full_name, self._spec.access, supply)

    def _is_new_to(self, adapter: BackendAdapter) -> bool:
        """Whether a person is meeting this backend for the first time in the conversation."""
        spec = self._spec
        # Such runs may each begin a conversation, and would repeat the notice every time.
        if spec.may_stay_silent or spec.led_by_outsiders:
            return False
        if not adapter.capabilities.sessions:
            return not spec.history
        return all(session.backend != adapter.name for session in spec.sessions)

    def _tell_once(self, problem: str) -> None:
        if self._spec.may_stay_silent:
            self._progress.notice_with_answer(problem)
        elif problem not in self._told_problems:
            self._told_problems.add(problem)
            self._progress.notice(problem)

    def _chat_tool(self, listing: ToolListing) -> SuppliedTool:
        run = partial(self._ask_hub, listing.name)
        return SuppliedTool(listing=listing, full_name=OUR_TOOLS_PREFIX + listing.name, run=run)

    async def _ask_hub(self, tool: str, arguments: dict[str, Any]) -> ToolOutput:
        self._chat_calls += 1
        if self._chat_calls > MAX_CHAT_CALLS:
            raise ToolError(
                f"One turn may use the chat's tools {MAX_CHAT_CALLS} times. "
                "Answer with what you have."
            )
        written = json.dumps(arguments)
        if len(written) > _MAX_ARGUMENT_CHARS:
            raise ToolError(f"The arguments are longer than {_MAX_ARGUMENT_CHARS:,} characters.")
        result = await self._progress.ask_hub(tool, written)
        if not result.allowed:
            raise ToolError(result.text)
        return ToolOutput(result.text)


def _goes_without(backend: str, servers: list[str]) -> str:
    return (
        f"{backend} cannot be given the team's tools, so it works without "
        f"{', '.join(map(code, servers))}. `!backend` chooses another."
    )
