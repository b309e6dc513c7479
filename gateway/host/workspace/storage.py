"""Turns a failure to write the host's own files, as on a full disk, into an error for people."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.host.errors import HostError


@contextmanager
def writing(what: str) -> Iterator[None]:
    """Raise `HostError` for an `OSError`. A job reports that beside the agent's answer."""
    try:
        yield
    except OSError as error:
        raise HostError(
            f"Could not write {what}: {error.strerror}. Check the disk that holds DATA_DIR."
        ) from error
