"""The loop that follows pull requests: one at a time on each server, and servers side by side."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import structlog

from gateway.forge.interface import ForgeError, RateLimited
from gateway.hub.following.pace import Pace
from gateway.hub.following.visitor import FollowingTools, Visitor
from gateway.hub.keyed_tasks import KeyedTasks
from gateway.model.trouble import TroubleKind
from gateway.store import pull_requests
from gateway.store.errors import StoreError
from gateway.store.pull_requests import Follow

_NEARLY = 0.99  # a poll that comes a moment early still counts

log = structlog.get_logger()


async def keep_following(tools: FollowingTools) -> None:
    context = tools.context
    servers: dict[str, _Server] = {}  # by address
    wake_ups: asyncio.Queue[str] = asyncio.Queue()
    visits = KeyedTasks(wake_ups, lambda address: servers[address].visit_next())
    context.tasks.create_task(visits.serve(context.tasks))
    while True:
        by_server = defaultdict(list)
        for follow in await context.db.read(pull_requests.followed):
            by_server[follow.link.project.server].append(follow)
        for address in by_server.keys() - servers.keys():
            servers[address] = _Server(tools, address)
        for address, server in servers.items():
            server.poll(by_server[address])
            wake_ups.put_nowait(address)
        await context.clock.sleep(context.settings.pr_poll_seconds)


class _Server:
    def __init__(self, tools: FollowingTools, address: str) -> None:
        self._tools = tools
        self._context = tools.context
        self._address = address
        self._pace = Pace(tools.context.clock)
        self._visitors: dict[int, Visitor] = {}  # by the pull request's id
        self._faults: dict[int, str] = {}  # likewise
        self._polled_at = 0.0

    def poll(self, follows: Sequence[Follow]) -> None:
        """Time moves on for the visits only here, so none is made twice in one poll."""
        self._polled_at = self._context.clock.monotonic()
        visitors = {}
        for follow in follows:
            known = self._visitors.get(follow.id)
            visitor = known or Visitor(self._tools, self._pace, follow, self._polled_at)
            visitor.follow = follow
            visitors[follow.id] = visitor
        self._visitors = visitors

    async def visit_next(self) -> bool:
        """False if none is due."""
        await self._pace.wait_until_open()
        visitor = self._most_overdue()
        if visitor:
            await self._visit(visitor)
        await self._report_faults()
        return visitor is not None

    def _most_overdue(self) -> Visitor | None:
        """By its own interval. So if the pace holds us back, all wait longer in proportion."""
        now = self._context.clock.now()

        def intervals_waited(visitor: Visitor) -> float:
            return (self._polled_at - visitor.visited_at) / visitor.seconds_between_visits(now)

        due = [each for each in self._visitors.values() if intervals_waited(each) >= _NEARLY]
        return max(
            due, key=lambda each: (intervals_waited(each), each.follow.changed_at), default=None
        )

    async def _visit(self, visitor: Visitor) -> None:
        """The border around one pull request."""
        follow = visitor.follow
        visitor.visited_at = self._polled_at
        try:
            await visitor.visit()
        except StoreError:
            raise
        except RateLimited:
            self._faults[follow.id] = "The git server's rate limit is reached."
        except Exception as error:
            if not isinstance(error, ForgeError):
                log.exception("pull request could not be followed", pull_request=follow.link.url)
            cause = str(error) if isinstance(error, ForgeError) else "The log says why."
            self._faults[follow.id] = f"{follow.link.url} cannot be followed. {cause}"
            visitor.failures += 1
        else:
            self._faults.pop(follow.id, None)
            visitor.failures = 0

    async def _report_faults(self) -> None:
        """One trouble for the server, in which its oldest fault speaks for the others."""
        self._faults = {key: each for key, each in self._faults.items() if key in self._visitors}
        troubles = self._context.troubles
        if not self._faults:
            await troubles.clear(TroubleKind.FORGE, self._address)
            return
        oldest, *others = self._faults.values()
        detail = f"{oldest} Other pull requests have faults too." if others else oldest
        await troubles.report(TroubleKind.FORGE, self._address, detail)
