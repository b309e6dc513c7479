"""The Discord servers that the bot was in when it first saw any."""

from __future__ import annotations

from collections.abc import Sequence

from gateway.store.sql import Sql


def first_seen(db: Sql, present: Sequence[str]) -> list[str]:
    """Those that are stored. If none are, `present` become them."""
    if stored := [row["id"] for row in db.execute("SELECT id FROM discord_guilds")]:
        return stored
    for guild_id in present:
        db.insert("discord_guilds", {"id": guild_id, "stored_at": db.now()})
    return list(present)
