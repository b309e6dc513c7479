"""One pull request's visits: when the next is due, and what each does."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from gateway.clock import DAY, MINUTE
from gateway.forge.interface import ForgeError, ForgeRefused, PullRequest, PullState
from gateway.hub.context import HubContext
from gateway.hub.following import events, heads, reviews, telling, waiting
from gateway.hub.following.checks import ChecksReader
from gateway.hub.following.pace import Pace
from gateway.hub.following.telling import News
from gateway.hub.following.visit import Visit
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.closing import TurnCloser
from gateway.hub.turns.submit import TurnQueue
from gateway.model.chat_errors import ChatError
from gateway.model.turn import Turn
from gateway.store import blockers, pull_requests
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql

_QUIET_TIME = 30 * MINUTE  # each such time without a change adds one poll between visits
_MOST_POLLS_BETWEEN_VISITS = 10


@dataclass(frozen=True, kw_only=True)
class FollowingTools:
    context: HubContext
    rights: Rights
    queue: TurnQueue
    closer: TurnCloser


class Visitor:
    """What it keeps in memory only saves requests, so a restart loses nothing."""

    def __init__(self, tools: FollowingTools, pace: Pace, follow: Follow, polled_at: float) -> None:
        self.follow = follow  # as of the latest poll
        self.failures = 0  # in a row
        self._tools = tools
        self._context = tools.context
        self._db = tools.context.db
        self._pace = pace
        self._checks = ChecksReader(follow.head)
        # On the monotonic clock. The first visit is due, but no more so than others that are.
        self.visited_at = polled_at - self.seconds_between_visits(tools.context.clock.now())

    def seconds_between_visits(self, now: int) -> float:
        return self._polls_between_visits(now) * self._context.settings.pr_poll_seconds

    def _polls_between_visits(self, now: int) -> int:
        quiet_times = max(0, now - self.follow.changed_at) // _QUIET_TIME
        return min(1 + max(quiet_times, self.failures - 1), _MOST_POLLS_BETWEEN_VISITS)

    async def visit(self) -> None:
        """Raises `ForgeError` if something could not be read. The rest has been dealt with."""
        stored = await self._db.read(_with_publishing_turn, self.follow.id)
        if not stored:
            return
        follow, publishing = stored
        tells_thread = self._can_tell_thread(follow, publishing)
        try:
            await self._look(follow, publishing, tells_thread)
        except Exception as error:
            if tells_thread and isinstance(error, ForgeRefused):
                cause = self._context.masker.mask(str(error))
                has_workers = self._context.settings.has_workers
                event = events.no_access(follow, cause, has_workers=has_workers)
                await self._db.write(telling.tell_once, self._context, follow, event)
            await self._end_if_expired(follow, tells_thread)
            raise
        await self._end_if_expired(follow, tells_thread)

    async def _end_if_expired(self, follow: Follow, tells_thread: bool) -> None:
        """Stop following after the last visit, whether or not that visit has worked."""
        if self._context.clock.now() >= follow.expires_at:
            await self._db.write(self._expire, follow, tells_thread)

    def _can_tell_thread(self, follow: Follow, publishing: Turn) -> bool:
        """If not, visits only note a merge or a closing, for `threadhand usage`."""
        place = publishing.place
        if publishing.is_in_terminal or place.platform not in self._context.platforms:
            return False
        is_long_over = self._context.clock.now() > follow.expires_at + DAY
        return self._tools.rights.serves(place) and not is_long_over

    async def _look(self, follow: Follow, publishing: Turn, tells_thread: bool) -> None:
        forge = self._context.forges.of(follow.link.project)
        pull = await self._pace.ask(forge, forge.get, follow.link)
        if pull.state is not PullState.OPEN:
            turns = await self._db.read(waiting.fixes_of, follow)
            await waiting.drop_for_ending(self._tools.closer, turns, pull)
            await self._db.write(self._end, follow, pull, tells_thread)
        elif tells_thread:
            visit = Visit(
                context=self._context, forge=forge, pace=self._pace, follow=follow, pull=pull
            )
            await self._look_closer(visit, publishing)

    async def _look_closer(self, visit: Visit, publishing: Turn) -> None:
        """A token may be able to read comments and no checks, or the other way round."""
        news = News(head=visit.pull.head, title=visit.pull.title)
        errors = []
        for read in (self._read_head, self._read_reviews):
            try:
                await read(visit, news)
            except ForgeError as error:
                errors.append(error)

        await waiting.drop_what_is_outdated(self._tools.closer, visit, news.checks.all_passed)
        may_start_fix = visit.follow.covered_fixes > 0 and bool(
            news.events_of_head
            or news.reviews.events
            or await self._db.read(blockers.due, visit.follow)
        )
        has_rights = may_start_fix and await self._has_rights(publishing)
        await self._tools.queue.submit(
            lambda db: telling.deal_with(db, self._context, visit.follow, news, has_rights)
        )
        if errors:
            raise errors[0]

    async def _read_head(self, visit: Visit, news: News) -> None:
        pull = visit.pull
        if not await self._db.read(heads.is_settled, visit.follow, pull.head):
            return
        if pull.has_conflict:
            conflict = events.conflict(pull)
            if await visit.unheard(dict.fromkeys(conflict.keys)):
                news.conflict = conflict
        if self._checks.head != pull.head:
            self._checks = ChecksReader(pull.head)
        is_new_head = pull.head != visit.follow.head
        polls = 1 if is_new_head else self._polls_between_visits(self._context.clock.now())
        news.checks = await self._checks.read(visit, polls)

    async def _read_reviews(self, visit: Visit, news: News) -> None:
        news.reviews = await reviews.read(visit)

    async def _has_rights(self, publishing: Turn) -> bool:
        """So that the thread is not promised a fix that admission would refuse in silence."""
        rights = self._tools.rights
        with suppress(ChatError):  # admission waits out an outage, and then decides
            person = await rights.person(publishing.requester, publishing.place, attempts=1)
            if not rights.may_use(person, publishing.place):
                return False
            return not rights.why_not_use_repository(person, publishing)
        return True

    def _end(self, db: Sql, follow: Follow, pull: PullRequest, tells_thread: bool) -> None:
        if tells_thread:
            telling.tell_once(db, self._context, follow, events.ending(pull), pull.title)
        pull_requests.record_state(db, follow, pull.state.value)
        pull_requests.end(db, follow.id)

    def _expire(self, db: Sql, visited: Follow, tells_thread: bool) -> None:
        follow = pull_requests.get(db, visited.id)
        if not follow or db.now() < follow.expires_at:
            return
        if tells_thread:
            telling.tell_once(db, self._context, follow, events.expiry(follow))
        pull_requests.end(db, follow.id)


def _with_publishing_turn(db: Sql, pull_id: int) -> tuple[Follow, Turn] | None:
    follow = pull_requests.get(db, pull_id)
    return (follow, pull_requests.publishing_turn(db, follow)) if follow else None
