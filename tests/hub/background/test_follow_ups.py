"""What a conversation hears of the commands that its agent has left running."""

from dataclasses import replace

import pytest

from backends.background import BackgroundTask, TaskState
from backends.cli.live.task_list import PROCESS_ENDED
from backends.types import Access, BackendEventResult, ErrorKind
from gateway.model.runner import HostInfo, Job
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind
from gateway.runners.temporal.wire import PRESENCE_SILENCE
from tests.hub.harness.chat import ALICE, BOB, GENERAL

SECRET = "ghp_" + "a1B2c3D4e5" * 4


async def pass_seconds(clock, seconds=3):
    for _ in range(seconds):
        await clock.advance(1)


def stored(hub):
    return hub.sql("SELECT command FROM background_tasks")


async def start_unasked(hub, kind, access, **fields):
    def describe(db):
        new = NewTurn(
            origin=Origin(kind, "cause"),
            requester=ALICE,
            requested_at=db.now(),
            place=GENERAL,
            conversation=GENERAL.key,
            intent=Intent(text="start make test"),
            access_limit=access,
        )
        return replace(new, **fields)

    await hub.submit(describe)


async def test_an_ended_command_gets_one_follow_up_with_its_masked_output(hub, chat, agent, clock):
    await hub.start()
    await chat.say(f"start deploy {SECRET}", by=BOB)
    assert "a command is still running in the background" in chat.last.footer
    assert "In the background:** `deploy" in await chat.ask("!status")
    assert SECRET not in str(stored(hub))

    agent.end(f"deploy {SECRET}", "noise\n" * 5_000 + f"token {SECRET}\n3 failed")
    await pass_seconds(clock, 5)

    first, follow_up = agent.requests
    assert follow_up.session_id == "session-1"
    assert "ended with exit code 1" in follow_up.prompt and "3 failed" in follow_up.prompt
    assert SECRET not in follow_up.prompt and len(follow_up.prompt) < len(first.prompt) + 4_000
    assert chat.last.notify == BOB
    assert "still running" not in chat.last.footer
    assert not stored(hub) and not agent.background_tasks()
    assert "In the background" not in await chat.ask("!status")


async def test_a_follow_up_has_no_more_access_than_the_turn_had(hub, chat, agent, clock):
    await hub.start(agent_access="full")
    await chat.say("!access ask")
    await chat.say("start make test")
    await chat.say("!access full")
    agent.end("make test")
    await pass_seconds(clock)
    assert [request.access for request in agent.requests] == [Access.ASK, Access.ASK]


async def test_a_schedules_limit_holds_for_its_follow_up(hub, agent, clock):
    await hub.start(agent_access="full")
    await start_unasked(hub, OriginKind.SCHEDULE, Access.READ_ONLY)
    agent.end("make test")
    await pass_seconds(clock)
    assert [request.access for request in agent.requests] == [Access.READ_ONLY] * 2


async def test_a_scheduled_run_that_leaves_one_opens_the_thread_for_its_follow_up(
    hub, chat, agent, clock
):
    await hub.start()
    intent = Intent(text="start make test\nNOTHING_TO_REPORT")  # the agent's answer ends alike
    await start_unasked(
        hub, OriginKind.SCHEDULE, Access.ASK, intent=intent, heading="Daily", conversation="daily"
    )
    agent.end("make test\nNOTHING_TO_REPORT")
    await pass_seconds(clock)
    heading, answer, follow_up = chat.posts()
    assert "Nothing to report." in answer.text and "still running" in answer.footer
    assert answer.place == follow_up.place == replace(GENERAL, thread=heading.id)


@pytest.mark.parametrize("has_left", [False, True])
async def test_the_thread_gets_a_notice_if_the_requester_has_lost_their_rights(
    hub, chat, agent, clock, has_left
):
    await hub.start(**{"allowed_users": BOB} if has_left else {})
    await chat.say("start make test", by=BOB)
    chat.people[BOB] = replace(chat.people[BOB], outsider=True, has_left=has_left)
    agent.end("make test")
    await pass_seconds(clock)
    assert len(agent.requests) == 1
    assert "`make test` ended with exit code 1. Whoever asked for it" in chat.last.text


async def test_stopping_a_turn_during_its_check_ends_what_it_started(hub, chat, runner, clock):
    task = BackgroundTask(session_id="session-1", id="1", command="make test")

    async def list_hosts():
        return [HostInfo("one", 8, ("claude",), tasks=(task,))]

    runner.hosts = list_hosts
    await hub.start()
    await chat.say("slow")
    await runner.last.finish(host="one", left_running=(task,), access=Access.ASK, stopped=True)
    await pass_seconds(clock)
    assert runner.last.spec.tasks == (task.key,)
    assert "still running" not in chat.last.footer


async def test_what_an_alert_started_gets_a_notice_and_no_turn(hub, chat, agent, clock):
    await hub.start()
    await start_unasked(hub, OriginKind.ALERT, Access.ASK)
    agent.end("make test")
    await pass_seconds(clock)
    assert len(agent.requests) == 1
    assert "`make test` ended with exit code 1. An alert started it" in chat.last.text


async def test_what_a_pull_requests_fix_started_gets_a_notice_and_no_turn(hub, chat, agent, clock):
    await hub.start()
    await start_unasked(hub, OriginKind.PULL_REQUEST, Access.ASK)
    hub.sql("UPDATE turns SET command = '?mend'")  # a real fix would need a forge
    agent.end("make test")
    await pass_seconds(clock)
    assert len(agent.requests) == 1
    assert "A pull request's fix started it" in chat.last.text


async def test_a_follow_up_fails_rather_than_go_on_without_the_outcome(hub, chat, agent, clock):
    await hub.start()
    await chat.say("start make test")
    prompts = []

    async def reject(request, on_event, authorize):
        prompts.append(request.prompt)
        return BackendEventResult("400", None, True, ErrorKind.FAILED, rejected=True)

    agent.execute = reject
    agent.end("make test", "3 failed")
    await pass_seconds(clock)
    assert len(prompts) > 1 and all("3 failed" in prompt for prompt in prompts)


async def test_an_end_that_the_agent_has_heard_of_needs_nothing_more(hub, chat, agent, clock):
    await hub.start()
    await chat.say("start make test")
    agent.tasks.note_heard(agent.running("make test"))
    await pass_seconds(clock)
    assert len(chat.texts()) == 1 and not stored(hub)


async def test_a_command_that_was_cut_short_is_told_once(hub, chat, agent, clock):
    await hub.start()
    await chat.say("start make test")
    agent.tasks.note_cut_short(agent.tasks.running(), PROCESS_ENDED)
    await pass_seconds(clock)
    await hub.restart()
    assert chat.texts()[1:] == [
        "The background command `make test` was ended, because the agent's process ended."
    ]


async def test_new_ends_it_and_says_so(hub, chat, agent, clock):
    await hub.start()
    await chat.say("start make test")
    await chat.say("!new")
    await pass_seconds(clock)
    assert agent.stopped == ["make test"] and len(agent.requests) == 1
    assert ["started anew" in text for text in chat.texts()] == [False, False, True]


@pytest.mark.parametrize("word", ["!stop", "Stop."])
async def test_stop_ends_ones_own_commands_with_no_follow_up(hub, chat, agent, clock, word):
    await hub.start(admins="nobody")
    await chat.say("start make test")
    assert "someone else's request" in await chat.ask(word, by=BOB)
    await chat.say("start npm run dev", by=BOB)
    reply = await chat.ask(word, by=BOB)
    assert "`npm run dev`" in reply and "other people's" in reply
    await pass_seconds(clock)
    assert agent.stopped == ["npm run dev"]

    agent.end("make test")  # just before the word arrives
    await chat.say(word)
    posted = chat.texts()
    await pass_seconds(clock)
    assert len(agent.requests) == 2 and chat.texts() == posted and not stored(hub)
    assert await chat.ask(word) == "Nothing is running here."


@pytest.mark.parametrize("way", ["restart", "crash_and_restart"])
async def test_a_restart_tells_of_the_loss_once(hub, chat, agent, clock, way):
    await hub.start()
    await chat.say("start make test")
    for _ in range(2):
        await getattr(hub, way)()
        await pass_seconds(clock)
    (notice,) = chat.texts()[1:]
    assert "`make test` was lost" in notice and not stored(hub)


@pytest.mark.parametrize(
    ("fails", "follow_ups", "cause"), [(False, 20, "20 turns"), (True, 3, "follow-ups failed")]
)
async def test_an_agent_cannot_keep_waking_itself(
    hub, chat, agent, clock, fails, follow_ups, cause
):
    await hub.start()
    await chat.say("start poll")
    agent.again, agent.fails = "poll", fails
    while agent.tasks.running():
        assert len(agent.requests) < 30
        for task in agent.tasks.running():
            agent.tasks.note_end(task, "ended", "")
        await pass_seconds(clock, 1)
    assert hub.sql("SELECT count(*) FROM turns WHERE origin = 'background'") == [(follow_ups,)]
    assert cause in chat.last.text


async def test_the_hosts_are_not_asked_while_nothing_is_stored(hub, agent, clock, monkeypatch):
    reads = []
    await hub.start()
    monkeypatch.setattr("gateway.store.background.every", reads.append)
    await pass_seconds(clock)
    assert not reads


class TestOnWorkers:
    TASK = BackgroundTask(session_id="session-1", id="1", command="make test")

    @pytest.fixture
    async def hosts(self, hub, chat, runner):
        """What the runner lists, after a turn has left a task on the worker `one`."""
        listed = [HostInfo("one", 8, ("claude",), tasks=(self.TASK,))]

        async def list_hosts():
            return listed

        runner.hosts, runner.survives_restart = list_hosts, True
        await hub.start()
        await chat.say("slow")
        await runner.last.finish(host="one", left_running=(self.TASK,), access=Access.ASK)
        return listed

    async def test_neither_a_restart_nor_an_outage_is_a_loss(self, hub, chat, runner, clock, hosts):
        worker = hosts.pop()
        await hub.crash_and_restart()
        await pass_seconds(clock, 30)
        hosts.append(replace(worker, tasks=()))  # an old heartbeat
        await pass_seconds(clock)
        hosts[0] = replace(worker, tasks=(replace(self.TASK, state=TaskState.ENDED),))
        await pass_seconds(clock)
        assert [run.spec.job for run in runner.runs] == [Job.PROMPT, Job.PROMPT, Job.DROP_TASKS]
        assert not any("lost" in text for text in chat.texts())

    async def test_a_stop_that_fails_is_tried_again_later(self, hub, chat, runner, clock, hosts):
        runner.slow_jobs = {Job.DROP_TASKS}
        await chat.say("!stop")
        await pass_seconds(clock)
        await runner.last.fail(OSError("no route"))
        runner.slow_jobs = set()
        await pass_seconds(clock, 35)
        assert [run.spec.tasks for run in runner.runs[1:]] == [(self.TASK.key,)] * 2
        assert not stored(hub)

    async def test_a_worker_that_no_longer_lists_it_has_lost_it(self, chat, clock, hosts):
        hosts[0] = replace(hosts[0], tasks=())
        await pass_seconds(clock, 25)
        assert "`make test` was lost" in chat.last.text

    async def test_a_worker_that_was_cut_off_before_listing_it_has_not(self, chat, clock, hosts):
        hosts[0] = replace(hosts[0], tasks=())
        await pass_seconds(clock, PRESENCE_SILENCE.seconds + 4)  # and the hub's next refreshes
        hosts.clear()
        await pass_seconds(clock, 30)
        assert not any("lost" in text for text in chat.texts())

    async def test_a_worker_that_stays_away_has_lost_it_in_the_end(self, hub, chat, clock, hosts):
        hosts.clear()
        hub.sql("UPDATE background_tasks SET left_at = left_at - 8 * 3600 * 1000000")
        await pass_seconds(clock)
        assert "`make test` was lost" in chat.last.text
