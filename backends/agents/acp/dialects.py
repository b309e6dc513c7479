"""Chooses the dialect for whichever agent `ACP_COMMAND` has started.

The protocol cannot switch an agent's tools off. Narrow access is therefore refused, except on
Claude Code's adapter, whose own options hold.
"""

from __future__ import annotations

from functools import partial

from backends.agents.acp import qwen
from backends.agents.claude import acp as claude_acp
from backends.cli.acp.dialect import AcpDialect, asking_mode
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.types import Access, ErrorKind

# These agents ask for permission only when their own backend launches them.
_BUILT_IN_BACKENDS = ("gemini", "opencode", "copilot", "cursor", "codex")


def dialect_for(agent_name: str) -> AcpDialect:
    if agent_name.endswith(claude_acp.ADAPTERS):
        return claude_acp.DIALECT
    plain = AcpDialect(
        session_params=partial(_refuse_access_that_would_not_hold, agent_name),
        mode=asking_mode,
        # Logging Gemini in would delete the login that it has.
        logins=() if _own_backend(agent_name) == "gemini" else None,
    )
    return qwen.dialect(plain) if agent_name == qwen.NAME else plain


def _own_backend(agent_name: str) -> str | None:
    for backend in _BUILT_IN_BACKENDS:
        if backend in agent_name.lower():
            return backend
    return None


def _refuse_access_that_would_not_hold(agent_name: str, context: LaunchContext) -> Json:
    access = context.request.access
    own_backend = _own_backend(agent_name)
    if own_backend and access is not Access.FULL:
        fix = f"Set AGENT_BACKEND={own_backend}, which knows how to limit it."
    elif context.read_only_tools is not None:
        fix = "Set AGENT_ACCESS to ask or full, or choose another backend."
    else:
        return {}
    who = agent_name or "This agent"
    problem = f"{who} cannot be held to {access} access over plain ACP. {fix}"
    raise CallError(problem, ErrorKind.FAILED)
