"""What each channel's watch has taken up and skipped, and whether it is paused."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gateway.clock import DAY
from gateway.model.chat import Message
from gateway.store import turns
from gateway.store.sql import Sql, to_json

SKIPS_KEPT = 200  # for each watch


@dataclass(frozen=True)
class WatchState:
    since: int  # no message up to this time is taken for an alert
    skipped_at: int  # when it last skipped one
    failures: int  # in a row
    pause: str  # why it is paused, if it is


def match_settings(db: Sql, sections: Mapping[str, str]) -> None:
    """Bring the stored watches in line with the settings. A changed watch is resumed.

    `sections` has a digest of each watch's settings, by channel.
    """
    for table in ("watches", "alerts"):
        query = f"DELETE FROM {table} WHERE channel NOT IN (SELECT value FROM json_each(?))"
        db.execute(query, (to_json(list(sections)),))
    for channel, section in sections.items():
        db.insert(
            "watches",
            {"channel": channel, "section": section, "since": db.now()},
            "ON CONFLICT DO UPDATE SET section = excluded.section, failures = 0, pause = ''"
            " WHERE section != excluded.section",
        )


def state_of(db: Sql, channel: str) -> WatchState:
    query = "SELECT since, skipped_at, failures, pause FROM watches WHERE channel = ?"
    return WatchState(**db.execute(query, (channel,)).fetchone())


def has_seen(db: Sql, alert: Message) -> bool:
    query = "SELECT 1 FROM alerts WHERE channel = ? AND message_id = ?"
    return db.first(query, (alert.place.channel, alert.id)) is not None


def digests_taken_up(db: Sql, channel: str, after: int) -> list[str]:
    """One for each alert that got a turn. They are kept for a day."""
    query = "SELECT digest FROM alerts WHERE channel = ? AND digest != '' AND at > ?"
    return [digest for (digest,) in db.execute(query, (channel, after))]


def take_up(db: Sql, alert: Message, digest: str) -> None:
    channel, now = alert.place.channel, db.now()
    db.insert("alerts", {"channel": channel, "message_id": alert.id, "at": now, "digest": digest})
    query = "DELETE FROM alerts WHERE channel = ? AND digest != '' AND at < ?"
    db.execute(query, (channel, now - DAY))


def skip(db: Sql, alert: Message) -> None:
    """Remember a skipped alert, so that catch-up does not take it up later.

    Only the latest are kept. For older ones, the watch's `since` moves past them.
    """
    channel = alert.place.channel
    db.insert("alerts", {"channel": channel, "message_id": alert.id, "at": alert.at, "digest": ""})
    db.execute("UPDATE watches SET skipped_at = ? WHERE channel = ?", (db.now(), channel))
    skipped = "FROM alerts WHERE channel = :channel AND digest = ''"
    query = f"SELECT at {skipped} ORDER BY at DESC LIMIT 1 OFFSET {SKIPS_KEPT}"
    if surplus := db.first(query, {"channel": channel}):
        values = {"channel": channel, "at": surplus["at"]}
        db.execute(f"DELETE {skipped} AND at <= :at", values)
        db.execute("UPDATE watches SET since = max(since, :at) WHERE channel = :channel", values)


def note_post(db: Sql, channel: str) -> None:
    db.execute("UPDATE watches SET posted_at = ? WHERE channel = ?", (db.now(), channel))


def count_echo(db: Sql, channel: str, posted_after: int) -> int:
    """Count an alert that may be another bot's reply to us, and return how many came in a row.

    That is the first alert after a post of ours that is later than `posted_after`.
    """
    query = (
        "UPDATE watches SET echoes = CASE WHEN posted_at > ? THEN echoes + 1 ELSE 0 END,"
        " posted_at = 0 WHERE channel = ? RETURNING echoes"
    )
    (row,) = db.execute(query, (posted_after, channel)).fetchall()
    return int(row["echoes"])


def open_alert_turn(db: Sql, conversation: str) -> int | None:
    """The id of the alert's turn that began this conversation, until that turn ends."""
    query = (
        f"SELECT id FROM turns INDEXED BY open_turns WHERE {turns.IS_OPEN} AND owner = ''"
        " AND conversation = ? AND origin = 'alert'"
    )
    row = db.first(query, (conversation,))
    return row["id"] if row else None


def leave_thread(db: Sql, conversation: str) -> None:
    """The bot has said nothing under this alert, so it hears only mentions there."""
    db.execute("UPDATE conversations SET opened = 0 WHERE key = ?", (conversation,))


def set_failures(db: Sql, channel: str, failures: int) -> None:
    db.execute("UPDATE watches SET failures = ? WHERE channel = ?", (failures, channel))


def pause(db: Sql, channel: str, why: str) -> None:
    db.execute("UPDATE watches SET pause = ? WHERE channel = ?", (why, channel))


def resume(db: Sql, channel: str) -> bool:
    """False if it was not paused."""
    query = (
        "UPDATE watches SET pause = '', failures = 0, skipped_at = 0"
        " WHERE channel = ? AND pause != ''"
    )
    return db.execute(query, (channel,)).rowcount > 0
