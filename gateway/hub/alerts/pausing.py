"""Starts the watches, pauses one that keeps failing, and resumes it."""

from __future__ import annotations

import hashlib

from gateway.hub.alerts.threads import leave_unanswered
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.ops import tell_operators
from gateway.hub.policy.rights import Rights, not_a_user
from gateway.hub.policy.wakes import MOST_FAILURES
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Person, Place, Reply
from gateway.model.runner import Outcome
from gateway.model.trouble import TroubleKind
from gateway.model.turn import OriginKind, Turn, TurnResult
from gateway.settings.watch import WatchSection
from gateway.store import cursors, outbox, watches
from gateway.store.sql import Sql
from gateway.text import plain

_SUCCESSES = (TurnResult.ANSWERED, TurnResult.SILENT)
_WITHOUT_A_POST = (TurnResult.SILENT, TurnResult.REFUSED)
_FAILURES = {
    TurnResult.ERROR: "ended in an error",
    TurnResult.OVER_BUDGET: "was over budget",
    TurnResult.REFUSED: "was refused, since `run_as` may not use the bot or the repository",
}
_HOW_TO_RESUME = "Press `Resume` in that channel, or change the watch in CONFIG_FILE and restart."


async def start_watches(context: HubContext) -> None:
    """Before any message comes in. A new watch takes up nothing that was written earlier."""
    sections = context.settings.watches()

    def start(db: Sql) -> None:
        watches.match_settings(db, {name: _digest_of(each) for name, each in sections.items()})
        for channel in sections:
            if place := context.channel_named(channel):
                cursors.add_channel(db, place)

    await context.db.write(start)
    for channel in sections:
        await _update_trouble(context, channel)


def count_ending(
    db: Sql, context: HubContext, turn: Turn, result: TurnResult, _: Outcome | None
) -> None:
    """Count an alert's turn for its watch, and pause the watch if too many have failed."""
    if not _is_of_a_watch(context, turn):
        return
    channel = turn.place.channel
    if result in _WITHOUT_A_POST:
        leave_unanswered(db, turn)
    else:
        watches.note_post(db, channel)

    state = watches.state_of(db, channel)
    if result in _SUCCESSES:
        watches.set_failures(db, channel, 0)
    elif result in _FAILURES and not state.pause:
        watches.set_failures(db, channel, state.failures + 1)
        if state.failures + 1 >= MOST_FAILURES:
            _pause(db, context, turn, _FAILURES[result])


def show_pause(context: HubContext, turn: Turn, result: TurnResult, _: Outcome | None) -> None:
    """Report a watch as a trouble, if the end of this turn has paused it."""
    if result in _FAILURES and _is_of_a_watch(context, turn):
        context.tasks.create_task(_update_trouble(context, turn.place.channel))


async def press_resume(context: HubContext, rights: Rights, person: Person, place: Place) -> str:
    """Returns a note that only the presser sees, or an empty string."""
    if not rights.may_use(person, place) and not rights.is_admin(person, place):
        return not_a_user(person.id)

    def resume(db: Sql) -> bool:
        if not watches.resume(db, place.channel):
            return False
        reply = Reply(f"{plain(person.name)} resumed the watch. It takes up new alerts again.")
        outbox.add(db, context.owner, posts.for_place(context, place, reply))
        return True

    if not await context.db.write(resume):
        return "No watch is paused here."
    await _update_trouble(context, place.channel)
    return ""


def _is_of_a_watch(context: HubContext, turn: Turn) -> bool:
    """An alert's turn may outlast its watch, through a restart."""
    return turn.origin.kind is OriginKind.ALERT and turn.place.channel in context.settings.watches()


def _pause(db: Sql, context: HubContext, last: Turn, how_it_failed: str) -> None:
    channel = last.place.channel
    why = f"{MOST_FAILURES} of its turns in a row failed, and the last {how_it_failed}."
    watches.pause(db, channel, why)
    notice = Reply(
        f"**This channel's watch is paused.** {why} Alerts are skipped until someone resumes it.",
        buttons=(Button("Resume", Action(Verb.RESUME_WATCH, channel).encode(), "primary"),),
    )
    outbox.add(db, context.owner, posts.for_place(context, last.place.parent, notice))
    text = f"**The watch of channel `{channel}` is paused.** {why} {_HOW_TO_RESUME}"
    tell_operators(db, context, f"watch:{channel}:{db.now()}", text)


async def _update_trouble(context: HubContext, channel: str) -> None:
    state = await context.db.read(watches.state_of, channel)
    subject = f"watch {channel}"
    if state.pause:
        detail = f"It is paused. {state.pause} {_HOW_TO_RESUME}"
        await context.troubles.report(TroubleKind.SOURCE, subject, detail)
    else:
        await context.troubles.clear(TroubleKind.SOURCE, subject)


def _digest_of(section: WatchSection) -> str:
    return hashlib.sha256(section.model_dump_json().encode()).hexdigest()[:16]
