"""The workflows. Each runs on the task queue of one worker process, and decides nothing."""

from __future__ import annotations

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from gateway.runners.temporal import wire

_NO_RETRY = RetryPolicy(maximum_attempts=1)
_SIGNAL_TIMEOUT = timedelta(seconds=10)  # for the activity that brings a signal to the worker
_ABANDON = workflow.HandlerUnfinishedPolicy.ABANDON


@workflow.defn(name=wire.RUN)
class RunWorkflow:
    @workflow.run
    async def run(self, spec: bytes) -> None:
        # No heartbeat timeout: it would fire for every run after an outage of Temporal's own.
        # The hub judges silence instead, since it can tell the two apart.
        await workflow.execute_activity(
            wire.RUN, spec, start_to_close_timeout=wire.RUN_LIMIT, retry_policy=_NO_RETRY
        )

    @workflow.signal(name=wire.ORDER, unfinished_policy=_ABANDON)
    async def pass_on_order(self, order: bytes) -> None:
        await workflow.execute_activity(wire.ORDER, order, start_to_close_timeout=_SIGNAL_TIMEOUT)


@workflow.defn(name=wire.PRESENCE)
class PresenceWorkflow:
    @workflow.run
    async def run(self, _: bytes) -> None:
        await workflow.execute_activity(
            wire.PRESENCE,
            start_to_close_timeout=wire.PRESENCE_LIMIT,
            heartbeat_timeout=wire.PRESENCE_SILENCE,
            retry_policy=_NO_RETRY,
        )

    @workflow.signal(name=wire.CHALLENGE, unfinished_policy=_ABANDON)
    async def pass_on_challenge(self) -> None:
        await workflow.execute_activity(wire.CHALLENGE, start_to_close_timeout=_SIGNAL_TIMEOUT)
