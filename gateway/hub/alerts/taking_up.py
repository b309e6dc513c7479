"""Whether a message is an alert, and whether it gets a turn."""

from __future__ import annotations

import hashlib
import html
from dataclasses import replace

import structlog

from backends.text import clip, paragraphs
from gateway.clock import DAY, HOUR, MINUTE
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.policy.wakes import MOST_WAKES
from gateway.model.chat import Message, Reply
from gateway.model.runner import Quote
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind
from gateway.settings.watch import WatchSection
from gateway.store import outbox, watches
from gateway.store.sql import Sql

_QUOTED_CHARS = 5_000
_ECHO_TIME = 15 * MINUTE  # an alert this soon after a post of ours may be a bot's reply to it

log = structlog.get_logger()


def turn_for_alert(db: Sql, context: HubContext, message: Message) -> NewTurn | None:
    """The turn for this message, if it is an alert and is not skipped.

    This runs in the transaction of `TurnQueue.submit`, so a crash cannot count an alert and lose
    its turn.
    """
    channel = message.place.channel
    watch = context.settings.watches().get(channel)
    if not watch or not _is_alert(message, watch):
        return None
    state = watches.state_of(db, channel)
    if message.at <= state.since or watches.has_seen(db, message):
        return None

    echoes = watches.count_echo(db, channel, posted_after=db.now() - _ECHO_TIME)
    why_not = "the watch is paused" if state.pause else _why_skip(db, message, watch, echoes)
    if not why_not:
        watches.take_up(db, message, _digest_of(message))
        return _turn_for(message, watch)
    log.info("alert skipped", channel=channel, message=message.id, why=why_not)
    watches.skip(db, message)
    if not state.pause and db.now() - state.skipped_at > HOUR:
        notice = Reply(_notice(why_not))
        outbox.add(db, context.owner, posts.for_place(context, message.place.parent, notice))
        watches.note_post(db, channel)
    return None


def _is_alert(message: Message, watch: WatchSection) -> bool:
    is_from_sender = not {message.author, *message.sender_ids}.isdisjoint(watch.senders)
    if not is_from_sender or not message.is_top_level:
        return False
    text, wanted = _text_of(message), _plain(watch.match)
    if not text:  # an edit may yet fill it in
        return False
    # Slack writes <, > and & as entities.
    return wanted in _plain(text) or wanted in _plain(html.unescape(text))


def _why_skip(db: Sql, alert: Message, watch: WatchSection, echoes: int) -> str:
    """Empty if the alert gets a turn.

    The limits go by when alerts are taken up, not written, so they hold during catch-up too.
    """
    channel, now = alert.place.channel, db.now()
    age = now - alert.at
    if age > DAY:
        return "it is more than a day old"
    if echoes > MOST_WAKES:  # skipping one ends a loop between two bots
        return f"{MOST_WAKES} in a row came soon after a post of mine, which may be a loop"
    cooldown = watch.cooldown_minutes
    if _digest_of(alert) in watches.digests_taken_up(db, channel, now - cooldown * MINUTE):
        return f"I took up the same text less than {cooldown} min ago"
    taken_up = len(watches.digests_taken_up(db, channel, now - HOUR))
    if taken_up >= watch.runs_per_hour:
        return f"I have taken up {taken_up} within an hour, which is the limit"
    if age > HOUR and taken_up >= watch.runs_per_hour / 2:
        return "it came while I was away, and the rest of this hour's runs are kept for new ones"
    return ""


def _notice(why: str) -> str:
    return (
        f"**I am skipping some alerts here.** I skipped one because {why}.\n\n"
        "I will not come back to those, nor say this again while it goes on. To have one looked "
        "at, mention me in its thread."
    )


def _turn_for(alert: Message, watch: WatchSection) -> NewTurn:
    """Its thread gets no catch-up cursor: few get a reply, and the channel's sweep finds those."""
    thread = replace(alert.place, thread=alert.id)
    author = f"Alert from {alert.bot_name}" if alert.bot_name else "Alert"
    return NewTurn(
        origin=Origin(OriginKind.ALERT, alert.id),
        requester=watch.run_as,
        requested_at=alert.at,
        place=thread,
        conversation=thread.key,
        opens_conversation=True,
        intent=Intent(text=watch.prompt),
        message=replace(alert, text="", quoted="", files=(), addressed=False),
        quotes=(Quote(author, clip(_text_of(alert), _QUOTED_CHARS), is_cause=True),),
        access_limit=watch.access,
    )


def _text_of(alert: Message) -> str:
    return paragraphs(alert.text, alert.quoted, *(f"[file: {file.name}]" for file in alert.files))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _digest_of(alert: Message) -> str:
    return hashlib.sha256(_plain(_text_of(alert)).encode(errors="replace")).hexdigest()[:16]
