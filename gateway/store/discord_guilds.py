"""The Discord servers that the bot was in when it first saw any."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gateway.store.errors import StoreError
from gateway.store.migrate import open_to_read
from gateway.store.sql import Sql


def first_seen(db: Sql, present: Sequence[str]) -> list[str]:
    """The stored ids. If there are none yet, `present` is stored and returned."""
    if stored := [row["id"] for row in db.execute("SELECT id FROM discord_guilds")]:
        return stored
    for guild_id in present:
        db.insert("discord_guilds", {"id": guild_id, "stored_at": db.now()})
    return list(present)


def stored_in(database: Path) -> list[str]:
    """The stored ids, read without changing the file. Empty if it cannot be read."""
    try:
        with open_to_read(database) as db:
            return [row[0] for row in db.execute("SELECT id FROM discord_guilds")]
    except StoreError:
        return []
