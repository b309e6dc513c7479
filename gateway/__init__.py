"""Threadhand's Python API. Each name is imported on first use, so that commands start fast."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.api.coding import (
        AgentCodingBackend,
        Budget,
        CodingBackend,
        TaskEnv,
        TaskInput,
        TaskOutput,
    )
    from gateway.host.agent.runtime import AgentRuntime, EventResult, to_event_result
    from gateway.model.runner import Charge, Constraints, RepairTicket
    from gateway.store.sessions import SessionManager

__all__ = [
    "AgentCodingBackend",
    "AgentRuntime",
    "Budget",
    "Charge",
    "CodingBackend",
    "Constraints",
    "EventResult",
    "RepairTicket",
    "SessionManager",
    "TaskEnv",
    "TaskInput",
    "TaskOutput",
    "to_event_result",
]
_HOMES = ("model.runner", "host.agent.runtime", "api.coding", "store.sessions")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"gateway.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'gateway' has no attribute {name!r}")
