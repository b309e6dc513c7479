"""Keeps an error in one message or event from affecting any other."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from gateway.model.chat import Place
from gateway.store.errors import StoreError

log = structlog.get_logger()


@contextmanager
def skipped_on_error(what: str, place: Place, **details: object) -> Iterator[None]:
    """An error ends the block, and is logged. Only a fault of the database goes further."""
    try:
        yield
    except StoreError:
        raise
    except Exception:
        log.exception(f"skipped {what}", platform=place.platform, channel=place.channel, **details)
