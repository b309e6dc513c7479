"""The team's MCP servers, which all runs on a host share."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from backends.toolbox import SuppliedTool
from gateway.masking import Masker
from gateway.settings import Settings


@dataclass(frozen=True)
class ServerTools:
    tools: tuple[SuppliedTool, ...] = ()
    problems: tuple[str, ...] = ()  # for the thread: a sentence for each server that is down


class TeamServers:
    def __init__(self, settings: Settings, masker: Masker) -> None:
        self.names: tuple[str, ...] = ()

    async def tools_of(self, names: Collection[str]) -> ServerTools:
        """A server that is down or slow does not hold this up for long."""
        return ServerTools()

    async def close(self) -> None:
        pass
