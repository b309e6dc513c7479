"""The three ways in which a request to Temporal fails, in place of the SDK's many."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from gateway.settings import Settings

_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


class Unreachable(Exception):
    """A request failed, and may or may not have taken effect."""


class Misconfigured(Unreachable):
    """Temporal answered, and turned our settings down."""


class Gone(Exception):
    """The workflow or activity is unknown, or over."""


@contextlib.contextmanager
def translated_errors(settings: Settings, *, by_task_token: bool = False) -> Iterator[None]:
    """Turn the SDK's errors into ours. `by_task_token` is for a request about one activity."""
    where = f"Temporal at {settings.temporal_address}"
    try:
        yield
    except AsyncActivityCancelledError as error:
        raise Gone from error
    except RPCError as error:
        if error.status in _REFUSALS:
            raise Misconfigured(
                f"{where} refused us ({error}). Check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE."
            ) from error
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise Unreachable(f"{where} is not answering ({error}).") from error
        # If a task token's namespace is unknown, our settings are not to blame: Temporal has
        # lost its database, and the activity with it.
        if not by_task_token and _is_about_namespace(error):
            raise Misconfigured(
                f"{where} has no namespace {settings.temporal_namespace!r}. "
                "Create it, or correct TEMPORAL_NAMESPACE."
            ) from error
        raise Gone from error
    except RuntimeError as error:  # how the SDK says that it could not connect
        raise Unreachable(
            f"{where} cannot be reached. Check that it is up, "
            "and check TEMPORAL_ADDRESS, TEMPORAL_TLS and TEMPORAL_API_KEY."
        ) from error


def _is_about_namespace(error: RPCError) -> bool:
    return any("Namespace" in detail.type_url for detail in error.grpc_status.details)
