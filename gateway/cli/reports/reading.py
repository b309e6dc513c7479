"""Opens the database for a report, and keeps secrets out of what is read."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from gateway.masking import Masker
from gateway.settings import Settings
from gateway.store.database import Database
from gateway.store.errors import StoreError


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    """A report never creates a database, since an empty one would hide a wrong DATA_DIR."""
    if not settings.database.exists():
        raise StoreError(
            f"There is no database at {settings.database}: nothing has run yet, "
            "or DATA_DIR is not the daemon's."
        )
    database = Database(settings.database)
    async with database:
        yield database


def masked_rows(settings: Settings, records: Sequence[Any]) -> list[dict[str, Any]]:
    """Dataclasses as dicts, with any secret in their text fields masked."""
    masker = Masker(settings.secrets())
    rows = [asdict(record) for record in records]
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str):
                row[name] = masker.mask(value)
    return rows
