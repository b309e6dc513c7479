"""One run as the hub sees it: placed on a worker, then followed to its end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

import structlog

from backends.types import Decision
from gateway.model.runner import Outcome, Progress, RunLost, RunSpec
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution, TemporalClient
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.hub.monitor import ExecutionMonitor
from gateway.runners.temporal.hub.roster import MustWait, Roster
from gateway.runners.temporal.hub.run_state import RemoteRunState
from gateway.runners.temporal.waiting import (
    RETRY_SECONDS,
    until_answered,
    wait_at_most,
    wake_waiters,
)

log = structlog.get_logger()

_FIRST_NEWS_SECONDS = 2.0


class RemoteRun:
    """Sends a run to a worker and follows it, in a task of its own.

    A run must never execute twice. A worker executes nothing until Temporal has stored the run's
    first heartbeat. So if the hub ends the workflow and then finds no heartbeat, the run never
    began and never will, and only then is it sent again.
    """

    def __init__(
        self, client: TemporalClient, roster: Roster, run_id: str, spec: RunSpec | None
    ) -> None:
        """Without a spec it can only follow a run that was sent earlier, as after a restart."""
        self._client = client
        self._roster = roster
        self._run_id = run_id
        self._workflow_id = client.run_workflow_id(run_id)
        self._spec = spec
        self._state = RemoteRunState(client, roster, run_id, spec)
        # False until we ask Temporal to start the workflow, and again once that workflow has
        # ended without the run beginning. While it is False, stopping needs no word to a worker.
        self._may_reach_a_worker = spec is None
        self.task = asyncio.create_task(self._drive())
        self.task.add_done_callback(self._on_end)

    @property
    def was_withdrawn(self) -> bool:
        """Whether it was stopped before any worker had it."""
        return self._state.is_stopping and not self._may_reach_a_worker

    async def watch(self) -> AsyncIterator[Progress | Outcome]:
        """Yield the latest progress whenever it changes, and then the outcome."""
        last_seen = None
        while True:
            progress = self._state.progress
            if progress is not None and progress is not last_seen:
                last_seen = progress
                yield progress
            elif self.task.done():
                yield self._outcome()
                return
            else:
                await self._state.changed.wait()

    async def wait_for_first_news(self) -> None:
        """Wait a moment for the run to begin, or to say why it cannot."""
        if self._state.progress is None and not self.task.done():
            await wait_at_most(_FIRST_NEWS_SECONDS, self._state.changed)

    def answer(self, request_id: str, decision: Decision) -> None:
        order = wire.RunOrder(run_id=self._run_id, request_id=request_id, decision=decision)
        self._state.add_order(order)

    def cancel(self) -> None:
        self._state.is_stopping = True
        if not self._may_reach_a_worker:
            self.task.cancel()
        self._state.add_order(wire.RunOrder(run_id=self._run_id, stop=True))

    def _outcome(self) -> Outcome:
        """The finished task's outcome. Raises `RunLost` if it has none."""
        if not self.task.cancelled():
            return self.task.result()
        if self.was_withdrawn:
            return wire.STOPPED_EARLY
        raise RunLost("A restart interrupted this.")

    async def _drive(self) -> Outcome:
        """Take the run to its outcome, through refusals and any outage of Temporal."""
        while True:
            try:
                if outcome := await self._follow_or_send():
                    return outcome
            except Unreachable:
                self._state.show_outage()
                await asyncio.sleep(RETRY_SECONDS)
            except wire.WireError as error:
                await self._end_workflow("the hub cannot read it")
                return error.as_outcome()
            except RunLost:
                raise
            except Exception as error:
                log.exception("could not follow a run; ending it", run_id=self._run_id)
                # Its agent would otherwise work on, unwatched.
                await self._end_workflow("the hub could not follow it")
                fault = type(error).__name__
                raise RunLost(f"threadhand failed on this ({fault}); see its log.") from error

    async def _follow_or_send(self) -> Outcome | None:
        """Follow the run's workflow. If there is none, or it came to nothing, start another.

        Returns None after sending, so that the next round follows what was sent.
        """
        execution = await self._client.describe(self._workflow_id)
        if execution:
            self._may_reach_a_worker = True
            if outcome := await self._follow(execution):
                return outcome
            self._roster.avoid_briefly(execution.queue)

        # No worker is doing the run now.
        self._state.free_slot()
        if self._state.has_begun:
            raise RunLost("Temporal lost its record of this turn.")
        stopped_before_beginning = execution is not None and self._state.is_stopping
        if self._spec is None and not stopped_before_beginning:
            raise RunLost("")  # we have nothing to send, so the hub must start a new run
        self._may_reach_a_worker = False
        if self._spec is None or self._state.is_stopping:
            return wire.STOPPED_EARLY
        await self._send(self._spec)
        return None

    async def _send(self, spec: RunSpec) -> None:
        worker = await self._wait_for_worker(spec)
        self._state.take_slot(worker.name)
        packed = await self._client.pack(spec)
        # Set before the request, which may take effect even if it fails.
        self._may_reach_a_worker = True
        await self._client.start(wire.RUN, self._workflow_id, worker.queue, packed, wire.RUN_LIMIT)

    async def _wait_for_worker(self, spec: RunSpec) -> wire.Presence:
        while True:
            choice = self._roster.choose(spec)
            if not isinstance(choice, MustWait):
                return choice
            self._state.show_waiting(choice.reason)
            await self._roster.wait_for_change()

    async def _follow(self, execution: Execution) -> Outcome | None:
        """None if the worker refused the run, or Temporal has no sign that it began."""
        if not self._state.has_begun:
            self._state.take_slot(self._client.worker_of(execution.queue))
        monitor = ExecutionMonitor(self._client, self._roster, self._state, execution)
        report = await monitor.wait_for_report()
        if report is None:
            # The worker may be finishing at this very moment. Once the workflow has ended it can
            # add nothing, so what we read next is final.
            await self._client.terminate(execution, "the hub gave up on it")
            report = await self._client.final_report(execution)
        if report is None:
            return await self._judge_without_report(execution)

        if report.progress:
            self._state.show(report.progress)
        if report.lost:
            raise RunLost(report.lost)
        return report.outcome

    async def _judge_without_report(self, execution: Execution) -> Outcome | None:
        """The workflow has ended with no result. Its last heartbeat tells whether the run began."""
        was_known_to_have_begun = self._state.has_begun
        ended = await self._client.describe_again(execution)
        if ended is None:
            return None
        await self._state.read_heartbeat(ended)
        if not self._state.has_begun:
            return None
        if self._state.is_stopping and not was_known_to_have_begun:
            # It began just as we withdrew it, and the worker is not at fault.
            return wire.STOPPED_EARLY
        worker = self._client.worker_of(execution.queue)
        raise RunLost(f"Worker {worker} stopped responding during this turn.")

    async def _end_workflow(self, reason: str) -> None:
        execution = await until_answered(lambda: self._client.describe(self._workflow_id))
        if execution:
            await until_answered(lambda: self._client.terminate(execution, reason))

    def _on_end(self, task: asyncio.Task[Outcome]) -> None:
        if not task.cancelled():
            task.exception()  # or asyncio would log it as never retrieved, if nobody is watching
        self._spec = None  # its attachments can be large, and a withdrawn run is remembered
        self._state.free_slot()
        wake_waiters(self._state.changed)
