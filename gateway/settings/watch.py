"""A channel's `watch` in CONFIG_FILE."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import Field, field_validator

from backends.types import Access
from gateway.model.own_tools import SCHEDULE_TOOL
from gateway.settings import types
from gateway.settings.section import Section

_SENDER_ID = re.compile(r"[UWBA][A-Z0-9_]+|[0-9]+")


class WatchSection(Section):
    senders: types.Ids
    match: str = ""
    prompt: str
    run_as: types.PersonId
    access: types.AccessLevel = Access.READ_ONLY
    tools: types.AllowRules = ()
    cooldown_minutes: Annotated[types.Count, Field(le=24 * 60)] = 10  # for the same text
    runs_per_hour: Annotated[types.Positive, Field(le=600)] = 12

    @field_validator("senders")
    @classmethod
    def _senders_are_ids(cls, senders: tuple[str, ...]) -> tuple[str, ...]:
        how = "List the user, bot, app or webhook ids whose messages start work."
        if not senders:
            raise ValueError(f"is empty. {how}")
        if "*" in senders:
            raise ValueError(f"* would let anyone start work with the rights of run_as. {how}")
        for sender in senders:
            if not _SENDER_ID.fullmatch(sender):
                raise ValueError(f"{sender!r} is not the id of a sender. {how}")
        return senders

    @field_validator("prompt")
    @classmethod
    def _prompt_says_something(cls, prompt: str) -> str:
        if not prompt.strip():
            raise ValueError("is empty. Say what the agent should do about an alert.")
        return prompt.strip()

    @field_validator("tools", mode="before")
    @classmethod
    def _tools_do_not_schedule(cls, tools: object) -> object:
        """Before the rules are read, since to them a bare `schedule` is only an unknown tool."""
        written = tools if isinstance(tools, list | tuple) else str(tools).split(",")
        if any(str(tool).strip() in ("schedule", SCHEDULE_TOOL) for tool in written):
            raise ValueError("an alert never gets schedule, as outsiders can write it. Remove it.")
        return tools

    @field_validator("tools")
    @classmethod
    def _tools_are_mcp_tools(cls, tools: tuple[str, ...]) -> tuple[str, ...]:
        for tool in tools:
            if not tool.startswith("mcp__"):
                raise ValueError(
                    f"{tool!r} is not an MCP tool, such as mcp__sentry__get_*. "
                    "What the agent's own tools may do is set by access."
                )
        return tools
