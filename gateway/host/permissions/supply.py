"""Which tools we supply to a call, and which ones its run must do without."""

from __future__ import annotations

import re
from dataclasses import dataclass

from backends.types import ToolKind, ToolState
from gateway.host.permissions.rule import Rule
from gateway.model.own_tools import CHAT_TOOLS
from gateway.model.runner import RunSpec

# Some agents also reach their servers with tools such as `ReadMcpResourceTool`.
_USES_A_SERVER = re.compile(r"^mcp__|mcp_?resource", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Supply:
    names: frozenset[str] = frozenset()  # each as `SuppliedTool.full_name`
    only: tuple[Rule, ...] | None = None  # if set, the only MCP tools that may run, as for a watch
    led_by_outsiders: bool = False

    @classmethod
    def of_run(cls, spec: RunSpec) -> Supply:
        """The run's limits. Its `names` are set later, since they differ from call to call."""
        only = spec.tools.only
        return cls(
            only=None if only is None else tuple(map(Rule.parse, only)),
            led_by_outsiders=spec.led_by_outsiders,
        )

    def has(self, tool_call: ToolState) -> bool:
        """Whether the tool call is to one of the tools that we supply."""
        return tool_call.kind is ToolKind.OTHER and tool_call.name in self.names

    def is_chat_tool(self, tool_call: ToolState) -> bool:
        """The name is not enough, since an agent may have a server of its own with our name."""
        return self.has(tool_call) and tool_call.name in CHAT_TOOLS

    def singles_out(self, tool_call: ToolState) -> bool:
        """Whether a rule in `only` names the tool."""
        return any(not rule.kind and rule.names(tool_call) for rule in self.only or ())

    def leaves_out(self, tool_call: ToolState) -> bool:
        """Whether the tool call uses an MCP server, and `only` is set and does not name it."""
        if self.only is None or not _USES_A_SERVER.search(tool_call.name):
            return False
        return not self.singles_out(tool_call)
