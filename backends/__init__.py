"""Talks to coding agents. Knows nothing of chat or SQL."""

from backends.registry import create_backend, resolve_backend_name
from backends.types import (
    Access,
    Authorize,
    BackendAdapter,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    BackendName,
    Capabilities,
    ErrorKind,
    StreamCallback,
    TextDelta,
    ToolKind,
    ToolState,
    TurnRequest,
    Usage,
)

__all__ = [
    "Access",
    "Authorize",
    "BackendAdapter",
    "BackendAdapterConfig",
    "BackendError",
    "BackendEventResult",
    "BackendName",
    "Capabilities",
    "ErrorKind",
    "StreamCallback",
    "TextDelta",
    "ToolKind",
    "ToolState",
    "TurnRequest",
    "Usage",
    "create_backend",
    "resolve_backend_name",
]
