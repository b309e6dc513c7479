"""The team's MCP servers, which all runs on a host share."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any

from cachetools import TTLCache

from backends.process.environment import basic_environment
from backends.process.tasks import uninterrupted
from backends.toolbox import SuppliedTool, ToolOutput
from gateway.host.layout import DataLayout
from gateway.host.tools.errors import ServerUnavailable
from gateway.host.tools.server import TeamServer, TimeLimits
from gateway.masking import Masker
from gateway.settings import Settings
from gateway.text import code, escaped, one_line, visible_prose

# The limits for one agent. With the agent's own tools, the count stays below the 128 that some APIs
# allow.
MAX_TOOLS = 100
MAX_LISTING_CHARS = 200_000
_REMINDER_SECONDS = 3600  # until a conversation is told the same again
_REMEMBERED_NOTICES = 10_000
_MAX_CAUSE_CHARS = 900
_USUAL_TIME_LIMITS = TimeLimits()


@dataclass(frozen=True)
class ServerTools:
    tools: tuple[SuppliedTool, ...] = ()
    problems: tuple[str, ...] = ()  # for the thread: a sentence for each server that is down
    down: tuple[str, ...] = ()  # their names, whether or not the thread has been told before


class TeamServers:
    """A server is started when it is first asked about, and is then kept connected."""

    def __init__(
        self,
        settings: Settings,
        masker: Masker,
        *,
        time_limits: TimeLimits = _USUAL_TIME_LIMITS,
        keeps_records: bool = True,
    ) -> None:
        """With `keeps_records`, a later start ends the processes that a killed daemon left."""
        state_dir = DataLayout(settings.data_dir).agent_state if keeps_records else None
        self._servers = {
            name: TeamServer(
                name,
                definition,
                base_env=basic_environment(settings.environ),
                state_dir=state_dir,
                masker=masker,
                time_limits=time_limits,
            )
            for name, definition in settings.servers().items()
        }
        self.names = tuple(self._servers)
        self._switched_off = settings.server_file.switched_off
        self._told: TTLCache[object, bool] = TTLCache(_REMEMBERED_NOTICES, _REMINDER_SECONDS)

    async def tools_of(
        self,
        names: Collection[str],
        *,
        may_run: Callable[[SuppliedTool], bool] = lambda _: True,
        conversation: str = "",
        tell: Callable[[str], None] = lambda _: None,
    ) -> ServerTools:
        """This waits only while a server starts for the first time, and then not for long.

        Only the tools that `may_run` count towards the limits. A `conversation` hears of each
        outage once an hour. `tell` is given a sentence for the thread when a call goes unanswered.
        """
        servers = await self._started(names)
        usable = [list(filter(may_run, server.tools)) for server in servers]
        tools = _within_limits(usable)

        failing = [server for server in servers if server.problem]
        known = {*self._servers, *self._switched_off}
        unknown = [name for name in names if name not in known]

        # A problem's key stays the same for as long as it is the same problem.
        problems: dict[Hashable, str] = {}
        for server in failing:
            problems["down", server.name, server.outages] = _outage_notice(server)
        for name in unknown:
            problems["unknown", name] = (
                f"The tool server {code(name)} is not in MCP_CONFIG_FILE here."
            )
        if left_out := sum(map(len, usable)) - len(tools):
            problems["too many", left_out] = (
                f"The tool servers have more tools than a model can take, so {left_out} are left "
                "out. The operator can choose among them with `mcp:` or DENY_RULES."
            )
        news = [text for key, text in problems.items() if self._is_news(conversation, key)]
        return ServerTools(
            tools=tuple(_telling_of_failures(tool, tell) for tool in tools),
            problems=tuple(news),
            down=(*(server.name for server in failing), *unknown),
        )

    async def survey(self) -> list[TeamServer]:
        """Every server, once each has started or had a problem."""
        return await self._started(self.names)

    async def close(self) -> None:
        """Ends every server, even if this is cancelled meanwhile."""
        await uninterrupted(asyncio.gather(*(server.close() for server in self._servers.values())))

    async def _started(self, names: Collection[str]) -> list[TeamServer]:
        servers = [server for name, server in self._servers.items() if name in names]
        for server in servers:
            server.start()
        for server in servers:
            await server.wait_for_start()
        return servers

    def _is_news(self, conversation: str, problem: Hashable) -> bool:
        if (conversation, problem) in self._told:
            return False
        if conversation:
            self._told[conversation, problem] = True
        return True


def cause_in_one_line(server: TeamServer) -> str:
    return one_line(server.problem, _MAX_CAUSE_CHARS)


def _outage_notice(server: TeamServer) -> str:
    cause = _for_chat(server.problem)
    return f"The tool server {code(server.name)} is down, so its tools do not work. {cause}"


def _for_chat(cause: str) -> str:
    """The cause made safe for a post, since it can quote what the server wrote."""
    return escaped(visible_prose(one_line(cause, _MAX_CAUSE_CHARS)))


def _telling_of_failures(tool: SuppliedTool, tell: Callable[[str], None]) -> SuppliedTool:
    """The same tool, which also tells the thread when its server does not answer."""

    async def run(arguments: dict[str, Any]) -> ToolOutput:
        try:
            return await tool.run(arguments)
        except ServerUnavailable as error:
            tell(f"The tool server {code(error.server)} gave no result. {_for_chat(error.cause)}")
            raise

    return replace(tool, run=run)


def _within_limits(by_server: Sequence[Sequence[SuppliedTool]]) -> tuple[SuppliedTool, ...]:
    """The tools that fit the limits, taken from each server in turn so that none is crowded out."""
    chosen: set[str] = set()
    size = 0
    for tool in filter(None, chain.from_iterable(zip_longest(*by_server))):
        size += len(tool.listing.description) + len(json.dumps(tool.listing.schema))
        if len(chosen) == MAX_TOOLS or size > MAX_LISTING_CHARS:
            break
        chosen.add(tool.full_name)
    return tuple(tool for tool in chain.from_iterable(by_server) if tool.full_name in chosen)
