"""Posts what a visit has found, marks it as told and starts any fix, in one transaction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from backends.text import paragraphs
from gateway.hub.context import HubContext
from gateway.hub.following import events, fixing, heads, unasked
from gateway.hub.following.button import button_for
from gateway.hub.following.checks import Verdict
from gateway.hub.following.events import Event
from gateway.hub.following.reviews import Reviews
from gateway.hub.following.visit import mark_for
from gateway.hub.output import posts
from gateway.hub.output.ops import tell_operators
from gateway.model.chat import Reply
from gateway.model.turn import NewTurn, Turn
from gateway.store import blockers, fixes, marks, outbox, pull_requests
from gateway.store.blockers import Blocker, Kind, State
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql

_TITLE_CHARS = 100
_NOT_OUR_COMMIT = "That commit is not my latest push, so I leave it alone unless you ask."
_NO_RIGHTS = "Whoever published this may no longer have me work on it, so someone has to ask."


@dataclass(kw_only=True)
class News:
    """What one visit to an open pull request has found."""

    head: str
    title: str
    checks: Verdict = field(default_factory=Verdict)
    conflict: Event | None = None
    reviews: Reviews = field(default_factory=Reviews)

    @property
    def events_of_head(self) -> list[Event]:
        return [event for event in (self.checks.event, self.conflict) if event]


def tell_once(db: Sql, context: HubContext, follow: Follow, event: Event, title: str = "") -> None:
    """For an event that there is nothing to do about. `title` is the pull request's, if known."""
    if _mark(db, follow, event.keys):
        text = paragraphs(event.headline, event.details)
        publishing = pull_requests.publishing_turn(db, follow)
        _post(db, context, publishing, _with_title(context, title, text), event.notifies)


def deal_with(
    db: Sql, context: HubContext, visited: Follow, news: News, publisher_has_rights: bool
) -> NewTurn | None:
    """Returns the fix to start, if any."""
    follow = pull_requests.get(db, visited.id)
    if not follow or follow.pushed_at != visited.pushed_at:
        return None  # a push of ours has overtaken the visit, and the next one will see more

    pull_requests.record_state(db, follow, "open")
    found = list(news.reviews.events)
    if heads.is_settled(db, follow, news.head):
        follow = pull_requests.record_head(db, follow, news.head)
        found = news.events_of_head + found
        if news.checks.all_passed:
            blockers.remove_failed_checks(db, follow)
    _mark(db, follow, news.reviews.ignored_keys)
    if news.reviews.revision is not None:
        pull_requests.record_revision(db, follow, news.reviews.revision)

    teller = _Teller(db, context, follow, news.title, publisher_has_rights)
    teller.announce_any_pause()
    teller.reconsider_what_is_due()
    for event in found:
        if _mark(db, follow, event.keys):
            pull_requests.record_news(db, follow)
            teller.tell(event)
    return teller.hand_over_what_is_due()


class _Teller:
    def __init__(
        self, db: Sql, context: HubContext, follow: Follow, title: str, publisher_has_rights: bool
    ) -> None:
        self._db = db
        self._context = context
        self._follow = follow
        self._title = title
        self._publishing = pull_requests.publishing_turn(db, follow)
        self._can_fix = not fixing.why_nobody_can(db, context.settings, follow, self._publishing)
        self._allowance = unasked.allowance_for(db, context.settings, follow, self._publishing)
        if self._allowance.fixes_left and not publisher_has_rights:
            self._allowance = unasked.FixAllowance(why_none=_NO_RIGHTS)

    def announce_any_pause(self) -> None:
        if fix := self._allowance.paused_by:
            headline = f"**Automatic fixes of {events.named(self._follow.link)} are paused.**"
            pause = Event(
                keys=(f"paused:{fix.turn_id}",), headline=headline, details=unasked.PAUSED
            )
            tell_once(self._db, self._context, self._follow, pause, self._title)
            # Not by its title or address, which may be private.
            text = (
                f"**Automatic fixes of a pull request are paused** in channel "
                f"`{self._publishing.place.channel}`, since they kept failing. "
                "They go on when someone writes in its thread."
            )
            tell_operators(self._db, self._context, f"fixes:{fix.turn_id}", text)

    def reconsider_what_is_due(self) -> None:
        """Check the blockers that have waited for another fix: much may have changed since."""
        for blocker in blockers.due(self._db, self._follow):
            if blocker.is_outdated(self._follow):  # if it still holds, the forge will say so again
                blockers.remove(self._db, blocker)
            elif not self._can_fix or not self._allowance.fixes_left:
                blockers.offer(self._db, blocker)
                text = paragraphs(blocker.headline, "I will not fix that by myself after all.")
                self._offer(paragraphs(text, self._allowance.why_none), blocker)

    def tell(self, event: Event) -> None:
        text = paragraphs(event.headline, event.details)
        if not event.kind:
            self._say(text, event.notifies)
            return

        why_not = self._why_only_on_request(event)
        state = State.DUE if why_not is None else State.OFFERED
        blocker = blockers.add(
            self._db, self._follow, event.kind, event.headline, event.tickets, state
        )
        if why_not is None:  # the fix's answer will notify them
            promise = "I will look at this." if event.kind is Kind.REVIEW else "I will fix this."
            self._say(paragraphs(text, promise), False)
        else:
            self._offer(paragraphs(text, why_not), blocker)

    def hand_over_what_is_due(self) -> NewTurn | None:
        """Start a fix for the due blockers, or add them to one that has not started.

        While any other turn that may push is open, they stay due.
        """
        due = blockers.due(self._db, self._follow)
        if not due:
            return None
        pushing = heads.pushing_turns(self._db, self._publishing)
        if not pushing:
            return fixing.turn_for(self._db, self._follow, self._publishing, due)
        for turn in pushing:
            if fixing.is_unasked_and_unstarted(turn):
                tickets = fixing.take(self._db, due, turn.origin, turn.tickets)
                fixes.set_tickets(self._db, turn, tickets)
                break
        return None

    def _why_only_on_request(self, event: Event) -> str | None:
        """None if the hub will start its fix. Empty if the reason goes without saying."""
        if event.only_on_request or not self._can_fix:
            return ""
        if not self._allowance.fixes_left:
            return self._allowance.why_none
        if event.kind is not Kind.REVIEW and self._follow.head != self._follow.pushed_commit:
            return _NOT_OUR_COMMIT
        return None

    def _say(self, text: str, notifies: bool, offered: Blocker | None = None) -> None:
        text = _with_title(self._context, self._title, text)
        _post(self._db, self._context, self._publishing, text, notifies, offered)

    def _offer(self, text: str, blocker: Blocker) -> None:
        offered = blocker if self._can_fix else None
        self._say(text, True, offered)


def _with_title(context: HubContext, title: str, text: str) -> str:
    """On a line of its own under the headline, since a number alone tells nobody which it is."""
    if not title.strip():
        return text
    headline, _, rest = text.partition("\n\n")
    shown = events.as_prose(context.masker.mask(title), _TITLE_CHARS)
    return paragraphs(f"{headline}\n“{shown}”", rest)


def _mark(db: Sql, follow: Follow, keys: Sequence[str]) -> bool:
    """True if any of them is new."""
    are_new = [marks.add(db, mark_for(follow, key)) for key in keys]
    return any(are_new)


def _post(
    db: Sql,
    context: HubContext,
    publishing: Turn,
    text: str,
    notifies: bool,
    offered: Blocker | None = None,
) -> None:
    reply = Reply(
        text,
        notify=publishing.requester if notifies else "",
        buttons=(button_for(offered),) if offered else (),
    )
    outbox.add(db, context.owner, posts.for_place(context, publishing.place, reply))
