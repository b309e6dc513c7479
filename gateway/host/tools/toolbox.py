"""The tools that one run's agent is offered."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

from backends.toolbox import OUR_TOOLS_PREFIX, SuppliedTool, ToolListing, ToolOutput
from backends.tools.calls import ToolError
from backends.types import Access, BackendAdapter
from gateway.host.permissions.judge import Rules
from gateway.host.progress import RunProgress
from gateway.host.tools.servers import TeamServers
from gateway.model.runner import RunSpec


class Toolbox:
    def __init__(
        self, spec: RunSpec, progress: RunProgress, rules: Rules, servers: TeamServers
    ) -> None:
        self._spec = spec
        self._progress = progress
        self._rules = rules
        self._servers = servers
        self._told_problems: set[str] = set()

    async def tools_for(self, adapter: BackendAdapter) -> tuple[SuppliedTool, ...]:
        offer = self._spec.tools
        if self._spec.access is Access.NONE or not adapter.capabilities.supplied_tools:
            return ()
        names = self._servers.names if offer.servers is None else offer.servers
        of_servers = await self._servers.tools_of(names)
        for problem in of_servers.problems:
            self._tell_once(problem)
        return (*map(self._chat_tool, offer.chat_tools), *of_servers.tools)

    def _tell_once(self, problem: str) -> None:
        if problem not in self._told_problems:
            self._told_problems.add(problem)
            self._progress.notice(problem)

    def _chat_tool(self, listing: ToolListing) -> SuppliedTool:
        run = partial(self._ask_hub, listing.name)
        return SuppliedTool(listing=listing, full_name=OUR_TOOLS_PREFIX + listing.name, run=run)

    async def _ask_hub(self, tool: str, arguments: dict[str, Any]) -> ToolOutput:
        result = await self._progress.ask_hub(tool, json.dumps(arguments))
        if not result.allowed:
            raise ToolError(result.text)
        return ToolOutput(result.text)
