"""The ways in which a call to a direct backend can fail."""

from __future__ import annotations

from backends.types import ErrorKind


class DirectCallError(Exception):
    """Ends a call, unless a retry or a mended history gets past it. The message is for people."""

    def __init__(
        self, kind: ErrorKind, message: str, *, advice: str = "", retry: bool = False
    ) -> None:
        super().__init__(f"{message}\n{advice}" if advice else message)
        self.advice = advice
        self.kind = kind
        self.retry = retry  # whether the same request may succeed later
        self.retry_after: float | None = None  # seconds, if the server named a wait


class RequestRejected(DirectCallError):
    """The server will not take the request as it stands."""

    def __init__(self, message: str, *, advice: str = "") -> None:
        super().__init__(ErrorKind.FAILED, message, advice=advice)


class ModelRefused(RequestRejected):
    """The server took the request, but the model or its filter would not answer."""


class RequestTooLong(RequestRejected):
    """The request does not fit the model's context."""

    def __init__(self, detail: str) -> None:
        super().__init__(
            f"This does not fit the model's context. {detail}",
            advice="Send less at once, or set BACKEND_CONTEXT_TOKENS to the model's context size.",
        )
