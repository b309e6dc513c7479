"""Builds the hub's parts, and starts and stops them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from backends.process.tasks import first_error
from gateway.forge.forges import Forges
from gateway.hub.alerts.pausing import count_ending, show_pause, start_watches
from gateway.hub.background.poller import keep_following_tasks
from gateway.hub.commands.invocation import CommandTools
from gateway.hub.context import HubContext
from gateway.hub.dispatch.instant import InstantDispatcher
from gateway.hub.dispatch.queued import QueuedDispatcher
from gateway.hub.dispatch.waits import Waits
from gateway.hub.following.poller import keep_following
from gateway.hub.following.visitor import FollowingTools
from gateway.hub.guarded_platform import GuardedPlatform
from gateway.hub.intake.buttons import Buttons
from gateway.hub.intake.catchup import CatchUp
from gateway.hub.intake.listener import PlatformListener
from gateway.hub.intake.messages import MessageIntake
from gateway.hub.lookout import keep_looking_for_troubles
from gateway.hub.output.delivery import undelivered
from gateway.hub.output.delivery.outbox import Outbox
from gateway.hub.output.delivery.rate_limits import RateLimits
from gateway.hub.output.ops_reports import report_ending, start_reporting
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.platform_supervisor import PlatformSupervisor
from gateway.hub.policy.approvers import Approvers
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.slots import Slots
from gateway.hub.pruning import keep_pruning
from gateway.hub.runs.active import ActiveRuns
from gateway.hub.runs.asking.approvals import Approvals
from gateway.hub.runs.leftover_files import keep_deleting_leftover_files
from gateway.hub.schedules.timer import Timer, wake_timer
from gateway.hub.troubles import Troubles
from gateway.hub.turns.admission import Admission
from gateway.hub.turns.closing import TurnCloser
from gateway.hub.turns.submit import TurnQueue
from gateway.hub.turns.talk import Talk
from gateway.masking import Masker
from gateway.model.observer import TurnObserver
from gateway.model.platform import ChatPlatform
from gateway.model.runner import Runner
from gateway.settings import Settings
from gateway.store import cursors, outbox, queue, runs, stalls
from gateway.store.database import Database
from gateway.store.errors import Stalled

_DRAIN_POLL_SECONDS = 0.02

log = structlog.get_logger()


class Hub:
    def __init__(self, context: HubContext, platforms: Sequence[GuardedPlatform]) -> None:
        """Each part is built once, and is given only parts that were built before it."""
        self.context = context
        rights = Rights(context)
        self._slots = Slots(lambda: context.runner.slots, context.clock)
        approvers = Approvers(context, rights)
        approvals = Approvals(context, rights, approvers)
        rate_limits = RateLimits(context)
        self._outbox = Outbox(context, rate_limits, on_card_denied=approvals.wake)
        self._status = StatusMessages(context, self._slots, rate_limits)

        closer = TurnCloser(
            context,
            self._status,
            writers=(count_ending, report_ending),
            listeners=(show_pause, wake_timer),
        )
        talk = Talk(context, rights, closer)
        admission = Admission(context, rights, approvers, closer, talk)
        self.queue = TurnQueue(context, admission, self._status)
        self._timer = Timer(context, rights, self.queue)

        active_runs = ActiveRuns(context, self._status, closer, approvals, rights)
        tools = CommandTools(
            context=context,
            rights=rights,
            approvers=approvers,
            queue=self.queue,
            closer=closer,
            approvals=approvals,
            active_runs=active_runs,
        )

        self._following = FollowingTools(
            context=context, rights=rights, queue=self.queue, closer=closer
        )

        messages = MessageIntake(context, rights, self.queue, closer, talk)
        buttons = Buttons(tools)
        catch_ups = {
            name: CatchUp(context, platform, rights, messages)
            for name, platform in context.platforms.items()
        }
        self._supervisors: dict[str, PlatformSupervisor] = {}
        for platform in platforms:
            name = platform.name
            listener = PlatformListener(tools, name, messages, buttons, catch_ups[name])
            self._supervisors[name] = PlatformSupervisor(context, platform, listener, platforms)

        self._instant = InstantDispatcher(tools, admission)
        waits = Waits(
            context=context,
            admission=admission,
            approvals=approvals,
            status=self._status,
            catch_ups=catch_ups,
        )
        self._queued = QueuedDispatcher(
            context=context,
            wake_ups=self.queue.queued_wake_ups,
            waits=waits,
            closer=closer,
            rights=rights,
            slots=self._slots,
            status=self._status,
            active_runs=active_runs,
        )

    async def start(self) -> None:
        """Pick up what an earlier process left, and then serve."""
        context = self.context
        await context.db.write(queue.abandon_dead_terminals)
        for name in context.platforms:
            await context.db.write(cursors.begin, name)
        await self._outbox.wake_unsent_queues()
        await self.queue.wake_open_turns()
        if context.is_daemon:
            await self._start_daemon_loops()

        context.tasks.create_task(self._outbox.serve())
        context.tasks.create_task(self._instant.serve())
        context.tasks.create_task(self._queued.serve())
        if context.settings.has_workers:
            context.tasks.create_task(self._slots.follow_capacity())
        for name, platform in context.platforms.items():
            self._supervisors[name].start()
            if platform.shows_status:
                context.tasks.create_task(self._status.keep_showing(platform))

    async def _start_daemon_loops(self) -> None:
        """Start all that happens without a message from a person. A terminal does none of it."""
        context = self.context
        await start_watches(context)
        await start_reporting(context)
        await self._timer.start()
        context.tasks.create_task(keep_looking_for_troubles(context))
        context.tasks.create_task(keep_following_tasks(context, self.queue))
        context.tasks.create_task(undelivered.keep_pruning(context))
        if context.settings.pr_follow != "off":
            context.tasks.create_task(keep_following(self._following))

    async def drain(self, seconds: float) -> None:
        """Start no more runs, and give what is under way some time. The rest is stored."""
        self._slots.close()
        with suppress(TimeoutError):
            async with self.context.clock.timeout(seconds):
                while await self._has_work_under_way():
                    await self.context.clock.sleep(_DRAIN_POLL_SECONDS)

    async def _has_work_under_way(self) -> bool:
        """The posts of a platform that is down do not count, since waiting would not send them."""
        context = self.context
        if context.db.stalls.cause:
            return False  # no work can end while nothing can be stored
        if self._slots.in_use > 0 and not context.runner.survives_restart:
            return True
        if not self._outbox.busy:
            return False
        working = [name for name, supervisor in self._supervisors.items() if not supervisor.is_down]
        return await context.db.read(
            lambda db: any(outbox.unsent_queues(db, context.owner, name) for name in working)
        )


class _BlockEnded(Exception):
    """Raised inside the hub's task group, which is the way to cancel all of its tasks."""


@asynccontextmanager
async def open_hub(
    settings: Settings,
    db: Database,
    runner: Runner,
    platforms: Sequence[ChatPlatform],
    *,
    owner: str = "",
    observer: TurnObserver | None = None,
    forges: Forges | None = None,
    prunes: bool = True,
) -> AsyncIterator[Hub]:
    """Log the platforms in, and serve while the block runs.

    A fault of the database ends the block with its error, as does `Fatal` from every platform. But
    once it has started, the daemon waits out a lock or a full disk.

    A terminal passes the name of its process as `owner`, so that it and the daemon leave each
    other's turns alone.
    """
    masker = Masker(settings.secrets())
    troubles = await Troubles.open(
        db, masker, settings.backends_of_all_channels(), stored=not owner
    )
    forges = forges or Forges(settings)
    guarded = [GuardedPlatform(platform) for platform in platforms]
    try:
        async with asyncio.TaskGroup() as tasks:
            context = HubContext(
                settings=settings,
                db=db,
                runner=runner,
                platforms={platform.name: platform for platform in guarded},
                forges=forges,
                masker=masker,
                tasks=tasks,
                owner=owner,
                observer=observer or TurnObserver(),
                troubles=troubles,
            )
            hub = Hub(context, guarded)
            try:
                await hub.start()
                if prunes:
                    tasks.create_task(keep_pruning(context))
                    tasks.create_task(keep_deleting_leftover_files(context))
                if context.is_daemon:
                    db.stalls.patience = stalls.WHILE_SERVING
                yield hub
            finally:
                db.stalls.patience = stalls.WHILE_STOPPING
            raise _BlockEnded
    except ExceptionGroup as group:
        error = first_error(group)
        if not isinstance(error, _BlockEnded):
            raise error from error.__cause__
    finally:
        await forges.close()
        if owner:
            await _abandon_turns(db, runner, owner)
    if not owner and not runner.survives_restart:
        await _excuse_running_turns(db)


async def _excuse_running_turns(db: Database) -> None:
    try:
        await db.write(runs.excuse_running, "")
    except Stalled as error:
        log.warning("the next start will take this stop for a crash", cause=str(error))


async def _abandon_turns(db: Database, runner: Runner, owner: str) -> None:
    for turn in await db.read(queue.open_turns, owner):
        await runner.cancel(turn.run_id)
    with suppress(Stalled):  # the next hub abandons the turns of a terminal that has gone
        await db.write(queue.abandon, owner)
