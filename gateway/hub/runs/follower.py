"""One run of a turn: start it on a host, follow it, and end the turn or let it run again."""

from __future__ import annotations

import asyncio

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy.rights import Rights
from gateway.hub.policy.slots import Slot
from gateway.hub.runs.asking.approvals import Approvals
from gateway.hub.runs.chat_context import ChatContext
from gateway.hub.runs.open_requests import OpenRequests
from gateway.hub.runs.recorder import RunRecorder
from gateway.hub.runs.recovery import is_sealed_fix, only_waited_to_push, why_ask_first
from gateway.hub.runs.watching import watch_run
from gateway.hub.tools.calls import ChatToolCalls
from gateway.hub.turns.closing import TurnCloser
from gateway.interrupt import Interrupt, Interrupted
from gateway.model.runner import NEED_AGENT, Job, Outcome, Progress, RunLost, RunSpec
from gateway.model.turn import StopRequest, Turn
from gateway.store import conversations, runs
from gateway.text import code

log = structlog.get_logger()


class RunFollower:
    def __init__(
        self,
        *,
        context: HubContext,
        status: StatusMessages,
        closer: TurnCloser,
        approvals: Approvals,
        rights: Rights,
        turn: Turn,
        job: Job,
        slot: Slot,
    ) -> None:
        self._context = context
        self._status = status
        self._closer = closer
        self._approvals = approvals
        self._rights = rights
        self._turn = turn
        self._job = job
        self._slot = slot
        self._stop_request: StopRequest | None = None
        self._is_reattached = False
        self._end_reading = Interrupt()
        self._end_run = asyncio.Event()
        if turn.stop_request:
            self.stop(turn.stop_request)

    def stop(self, request: StopRequest) -> None:
        self._stop_request = request
        self._end_reading.fire()
        self._end_run.set()

    async def start_and_follow(self, spec_from_store: RunSpec, chat: ChatContext) -> None:
        """Complete the spec from chat, and see the run through to its end."""
        self._show(Progress())
        spec = await self._read_chat_unless_stopped(spec_from_store, chat)
        recorder = RunRecorder(
            self._context,
            self._closer,
            self._turn,
            self._job,
            request=spec.text if spec else "",
            chat_report=chat.report if spec else None,
        )
        if spec is None:
            await self._end(Outcome(text="Stopped.", stopped=True), recorder)
            return
        self._slot.backend = spec.backend  # a review may name another than its conversation's
        log.info("turn started", backend=spec.backend, job=spec.job.value, run=spec.run_id)
        await self._context.runner.start(spec)
        await self._follow(recorder)

    async def reattach(self) -> None:
        """Follow a run that an earlier process started. The runner may say that it is lost."""
        self._is_reattached = True
        await self._follow(RunRecorder(self._context, self._closer, self._turn, self._job))

    async def _read_chat_unless_stopped(self, spec: RunSpec, chat: ChatContext) -> RunSpec | None:
        """Downloads can take long, so a stop must not wait for them."""
        try:
            async with self._end_reading.scope(), self._slot.lent_if_slow():
                return await chat.add_to(spec)
        except Interrupted:
            return None

    async def _follow(self, recorder: RunRecorder) -> None:
        runner = self._context.runner
        async with asyncio.TaskGroup() as tasks:
            requests = OpenRequests(
                runner=runner,
                approvals=self._approvals,
                turn=self._turn,
                slot=self._slot,
                has_agent=self._job in NEED_AGENT or self._job is Job.PUBLISH,
                tasks=tasks,
            )
            chat_tools = ChatToolCalls(self._context, self._rights, self._turn, tasks)

            async def on_progress(progress: Progress) -> None:
                if self._is_being_parked:  # it withdraws its requests as it ends, but they stand
                    return
                self._show(progress)
                await recorder.record(progress)
                await requests.match(progress)
                chat_tools.match(progress)

            parking = tasks.create_task(self._end_run_to_park())
            end = await watch_run(runner, self._turn.run_id, on_progress, self._end_run)
            parking.cancel()
            requests.stop_waiting()
            chat_tools.cancel()
        if isinstance(end, RunLost):
            await self._recover(reason=str(end))
        else:
            await self._end(end, recorder)

    @property
    def _is_being_parked(self) -> bool:
        return self._slot.must_park.is_set() and not self._stop_request

    @property
    def _was_stopped_to_park(self) -> bool:
        """A person's stop is stored, so after a restart any other stop was for parking."""
        return self._is_being_parked or (self._is_reattached and not self._stop_request)

    async def _end_run_to_park(self) -> None:
        await self._slot.must_park.wait()
        self._end_run.set()

    def _show(self, progress: Progress) -> None:
        self._context.observer.progressed(self._turn, progress)
        self._status.show_progress(self._turn, progress)

    async def _end(self, outcome: Outcome, recorder: RunRecorder) -> None:
        stop = self._stop_request or StopRequest()
        if outcome.stopped and stop.to_move:
            await self._move()
        elif outcome.stopped and self._was_stopped_to_park:
            await recorder.park(outcome)
        else:
            await recorder.finish(outcome, stop.note)

    async def _recover(self, reason: str) -> None:
        """The run is lost. `reason` is the runner's, and is empty after a plain restart."""
        log.info("turn interrupted", reason=reason)
        self._context.counters.interruptions.inc()
        stop = self._stop_request
        if stop and stop.to_move:
            await self._move()
        elif stop:
            await self._closer.close_stopped(self._turn, stop)
        else:
            await self._run_again_or_ask(reason)

    async def _run_again_or_ask(self, reason: str) -> None:
        context = self._context
        turn = self._turn
        tool_calls = await context.db.read(runs.tool_calls, turn, turn.run_id)
        # If the runner outlives us and gives no reason, the run had not yet reached a host.
        was_on_host = bool(reason) or not context.runner.survives_restart
        crashed = was_on_host and not only_waited_to_push(tool_calls)
        crashes = turn.crashes + 1 if crashed else turn.crashes
        is_sealed = await context.db.read(is_sealed_fix, context.settings, turn, tool_calls)
        if why := why_ask_first(tool_calls, crashes, is_sealed=is_sealed):
            what_happened = reason or "A restart interrupted this."
            await self._closer.pause(turn, f"{what_happened} {why}")
            return
        notice = posts.for_notice(context, turn, reason) if reason else []
        await context.db.write(runs.requeue, turn, notice, crashed=crashed)
        self._status.show_waiting(turn)

    async def _move(self) -> None:
        conversation = await self._context.db.read(conversations.get, self._turn.conversation)
        text = (
            f"Moving away from worker {code(conversation.host)}. The recap and "
            "the pushed branch come along; the agent's session, uploads, undo history and "
            "anything not pushed stay behind."
        )
        notice = posts.for_notice(self._context, self._turn, text)
        await self._context.db.write(runs.move, self._turn, notice)
