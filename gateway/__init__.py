"""Threadhand's Python API. Each name is imported on first use, so that commands start fast."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.api.coding import (
        AgentCodingBackend,
        CodingBackend,
        TaskEnv,
        TaskInput,
        TaskOutput,
    )
    from gateway.api.sessions import SessionManager
    from gateway.host.agent.runtime import AgentRuntime, EventResult, to_event_result
    from gateway.host.agent.spending import Budget
    from gateway.model.runner import Charge, Constraints, RepairTicket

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

_HOMES = {
    "AgentCodingBackend": "gateway.api.coding",
    "AgentRuntime": "gateway.host.agent.runtime",
    "Budget": "gateway.host.agent.spending",
    "Charge": "gateway.model.runner",
    "CodingBackend": "gateway.api.coding",
    "Constraints": "gateway.model.runner",
    "EventResult": "gateway.host.agent.runtime",
    "RepairTicket": "gateway.model.runner",
    "SessionManager": "gateway.api.sessions",
    "TaskEnv": "gateway.api.coding",
    "TaskInput": "gateway.api.coding",
    "TaskOutput": "gateway.api.coding",
    "to_event_result": "gateway.host.agent.runtime",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gateway' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
