"""When a worker sends a heartbeat, and what it does about a namesake."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
from temporalio import activity
from temporalio.testing import ActivityEnvironment

from backends.background import BackgroundTask
from backends.process.tasks import cancel_and_wait
from backends.types import BackendError
from gateway.runners.temporal import wire
from gateway.runners.temporal.client import Execution
from gateway.runners.temporal.errors import Unreachable
from gateway.runners.temporal.worker import presence
from gateway.runners.temporal.worker.offer import Offer
from tests.backends.harness import until

OURS = wire.Presence(name="a", queue="new", slots=1, backends=("echo",))
TASK = BackgroundTask(session_id="session", id="1")


class Worker:
    """An announcer, and what it has in place of a `TemporalClient` and of a local runner."""

    def __init__(self):
        self.announcer = presence.Announcer(self, OURS, self._list_tasks)
        self.tasks, self.looks = (), 0
        self.sent, self.failures_to_come = [], 0
        self.namesake, self.answers_to_come = None, 0

    def begin(self):
        self.running = asyncio.create_task(self.announcer.run())

    def has_namesake(self, *, answers, draining=False):
        self.answers_to_come = answers
        self.namesake = Execution(
            workflow_id="a",
            execution_id="1",
            queue="old",
            is_running=True,
            heartbeat=replace(OURS, queue="old", draining=draining),
            heartbeat_at=1,
        )

    async def until_sent(self, count):
        await until(lambda: len(self.sent) >= count, self.running)

    async def look_a_few_times(self):
        enough = self.looks + 5
        await until(lambda: self.looks >= enough, self.running)

    def _list_tasks(self):
        self.looks += 1
        return self.tasks

    def presence_workflow_id(self, name):
        return name

    async def describe(self, _):
        return self.namesake

    describe_again = describe

    async def challenge(self, _):
        if self.answers_to_come:
            self.answers_to_come -= 1
            self.namesake = replace(self.namesake, heartbeat_at=self.namesake.heartbeat_at + 1)

    async def terminate(self, *_):
        self.namesake = None

    async def start(self, *_):
        """Temporal hands the new workflow's activity to the worker."""
        with suppress(activity._CompleteAsyncError):
            await ActivityEnvironment().run(self.announcer.accept)

    async def pack(self, message):
        return message

    async def unpack(self, _, message):
        return message

    async def heartbeat(self, _, message):
        if self.failures_to_come:
            self.failures_to_come -= 1
            raise Unreachable("Temporal is not answering.")
        self.sent.append(message)


@pytest.fixture
async def worker(monkeypatch):
    monkeypatch.setattr(wire, "PRESENCE_HEARTBEAT_SECONDS", 3600)
    for name in ("_LOOK_SECONDS", "_ANSWER_POLL_SECONDS", "RETRY_SECONDS"):
        monkeypatch.setattr(presence, name, 0.001)
    monkeypatch.setattr(presence, "_CHALLENGE_SECONDS", 0.05)
    worker = Worker()
    yield worker
    await cancel_and_wait(worker.running)


async def test_each_piece_of_news_is_sent_once_and_does_not_wait_for_the_next_heartbeat(worker):
    worker.begin()
    await worker.until_sent(1)
    worker.announcer.announce_offer(Offer(OURS.backends, ()))  # no news
    await worker.look_a_few_times()
    worker.tasks = (TASK,)
    await worker.until_sent(2)
    worker.announcer.announce_offer(Offer((), ()))
    await worker.until_sent(3)
    worker.announcer.announce_draining()
    await worker.look_a_few_times()
    assert worker.sent == [
        OURS,
        replace(OURS, tasks=(TASK,)),
        replace(OURS, tasks=(TASK,), backends=()),
        replace(OURS, tasks=(TASK,), backends=(), draining=True),
    ]


async def test_without_news_it_still_sends_heartbeats(worker, monkeypatch):
    monkeypatch.setattr(wire, "PRESENCE_HEARTBEAT_SECONDS", 0.01)
    worker.begin()
    await worker.until_sent(3)
    assert set(worker.sent) == {OURS}


async def test_a_heartbeat_that_fails_is_sent_again_without_waiting_for_the_next(worker):
    worker.failures_to_come = 3
    worker.begin()
    await worker.look_a_few_times()
    assert worker.sent == [OURS]


async def test_it_takes_the_place_of_a_namesake_that_does_not_answer(worker):
    worker.has_namesake(answers=0)
    worker.begin()
    await worker.until_sent(1)
    assert worker.namesake is None


async def test_it_waits_for_a_draining_namesake_for_as_long_as_that_answers(worker):
    worker.has_namesake(answers=3, draining=True)
    worker.begin()
    await worker.until_sent(1)
    assert worker.answers_to_come == 0


async def test_it_leaves_a_namesake_alone_that_is_at_work(worker):
    worker.has_namesake(answers=1)
    worker.begin()
    with pytest.raises(BackendError, match="WORKER_NAME"):
        await worker.running
    assert worker.namesake
