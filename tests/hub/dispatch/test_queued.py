"""Each conversation's turns run in order, and each gets one reply, however it ends."""

import pytest

from tests.hub.harness.chat import BOB, RANDOM, thread_of
from tests.hub.harness.clock import DAY, HOUR
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import ChatError, Fatal, File, Job, StoreError, ToolRecord

STALE = "This was written more than a day ago, so it runs only if you still want it."


async def test_threads_run_side_by_side_and_each_in_order(hub, chat, clock, runner, logs):
    await hub.start(session_scope="thread")
    one, two = thread_of(await chat.say("slow")), thread_of(await chat.say("beside it"))
    await clock.advance(4)
    assert [status.place for status in chat.statuses()] == [one]
    await chat.say("slow and failing", place=one, mention=False)
    await chat.say("last", by=BOB, place=one)
    assert chat.texts() == chat.texts(two) == ["Done: beside it"]
    queue = "- **Queue:** alice's turn has run for 4.0 s, 2 waiting"
    assert queue in (await chat.ask("!status", place=one, mention=False)).splitlines()
    await runner.runs[0].finish()
    failing = runner.last
    await failing.finish("It broke.", is_error=True)
    assert chat.texts(one)[1:] == ["Done: slow", "It broke.", "Done: last"]
    assert [earlier.request for earlier in runner.last.spec.history] == ["slow", "slow and failing"]
    (tag,) = [entry["turn"] for entry in logs if entry["event"] == "turn failed"]
    assert tag == failing.spec.turn_id
    assert chat.posts(one)[2].footer == f"claude · 0.0 s · Reference for the operator: {tag}"


async def test_waiting_turns_run_in_the_order_written_and_not_as_delivered(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    first, second, third = (chat.write(text) for text in ("one", "two", "three"))
    await chat.deliver(third, first, second)
    await runner.last.finish()
    assert runner.texts() == ["slow", "one", "two", "three"]


async def test_a_burst_runs_one_turn_at_a_time(hub, chat, runner):
    await hub.start()
    await chat.deliver(*(chat.write(f"slow {number}") for number in range(5)))
    for number in range(5):
        assert len(runner.runs) == number + 1
        await runner.last.finish()
    assert chat.texts() == [f"Done: slow {number}" for number in range(5)]


async def test_some_commands_wait_only_for_the_running_turn(hub, chat, runner):
    await hub.start()
    for text in ("slow", "queued", "!compact", "!skill greet", "!undo", "!review", "!pr", "!diff"):
        await chat.say(text)
    assert chat.texts() == ["Done: diff"]
    await runner.runs[0].finish()
    assert chat.texts()[1:] == [
        f"Done: {what}"
        for what in ("slow", "undo", "review", "publish", "queued", "compact", "/greet")
    ]


async def test_no_turn_starts_ahead_of_a_command_that_is_under_way(hub, chat, runner):
    await hub.start()
    chat.faults.hang("readable", times=1)
    await chat.say("!model big-1")
    await chat.say("hello")
    assert runner.runs == []
    await chat.faults.mend()
    assert runner.last.spec.model == "big-1"


async def test_a_message_found_after_a_day_asks_first(hub, chat, clock):
    await hub.start()
    await hub.stop()
    chat.write("25 hours old")
    await clock.leap(2 * HOUR)
    chat.write("23 hours old")
    await clock.leap(23 * HOUR)
    await hub.start()
    assert chat.texts() == [STALE, "Done: 23 hours old"]
    await chat.press(chat.posts()[0], "Continue")
    assert chat.texts()[2:] == ["Done: 25 hours old"]


async def test_a_command_found_after_a_day_asks_first(hub, chat, clock):
    await hub.start()
    await hub.stop()
    chat.write("!model cheap")
    await clock.leap(2 * DAY)
    await hub.start()
    assert chat.texts() == [STALE]
    await chat.press(chat.last, "Continue")
    assert chat.texts() == [STALE, "The model is `cheap` from the next turn."]


async def test_a_message_that_has_queued_for_a_day_asks_first(hub, chat, clock, runner):
    await hub.start()
    await chat.say("slow")
    await chat.say("waiting")
    await clock.leap(DAY + 1)
    await runner.last.finish()
    assert chat.texts() == ["Done: slow", STALE]
    await chat.press(chat.last, "Continue")
    assert (runner.last.spec.text, runner.last.spec.interrupted) == ("waiting", None)


async def test_a_look_up_that_fails_delays_the_turn_and_refuses_nobody(hub, chat, clock):
    await hub.start()
    chat.faults.fail("person", ChatError("server error"), times=14)
    await chat.say("hello")
    await clock.advance(20)
    assert chat.texts() == []
    for _ in range(12):
        await clock.leap(30)
    assert chat.texts() == ["Done: hello"]


async def test_a_bug_in_one_turn_ends_its_run_and_the_next_turn_runs(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await chat.say("next")
    broken = runner.last
    await broken.fail(KeyError("a bug"))
    failed = "**threadhand failed on this request.** Send it again, or ask the bot's operator why."
    assert chat.texts() == [failed, "Done: next"]
    assert chat.posts()[0].footer == f"Reference for the operator: {broken.spec.turn_id}"
    assert broken.cancelled


async def test_a_fault_of_the_database_ends_the_hub_and_loses_no_answer(hub, chat, runner):
    runner.survives_restart = True
    await hub.start()
    await chat.say("slow")
    hub.fail_writes(StoreError("the disk is full"))
    await runner.last.finish()
    with pytest.raises(StoreError, match="the disk is full"):
        await hub.exited()
    await hub.start()
    assert chat.texts() == ["Done: slow"]
    assert len(runner.runs) == 1


@pytest.mark.parametrize("method", ["person", "readable", "above", "download", "send"])
async def test_a_revoked_token_ends_the_hub_and_loses_no_message(hub, chat, method):
    await hub.start()
    thread = thread_of(await chat.say("a topic", mention=False))
    chat.faults.fail(method, Fatal("the token was revoked"))
    await chat.say("hello", place=thread, files=[File("a.txt", b"a")])
    with pytest.raises(Fatal, match="revoked"):
        await hub.exited()
    await hub.start()
    assert chat.texts() == ["Done: hello"]


@pytest.mark.parametrize(
    ("charges", "footer"),
    [
        ((), "claude · 1 min 5 s"),
        (cost(0.25) + cost(0.5), "claude · 1 min 5 s · 220 tokens · $0.75"),
        (cost(0.0125, is_estimated=True), "claude · 1 min 5 s · ~110 tokens · ~$0.0125"),
        (cost(0.00001), "claude · 1 min 5 s · 110 tokens · <$0.0001"),
        (cost(None), "claude · 1 min 5 s · 110 tokens · cost unknown"),
    ],
)
async def test_the_footer_gives_the_agent_the_time_and_the_cost(
    hub, chat, clock, runner, charges, footer
):
    await hub.start()
    await chat.say("slow")
    await clock.leap(65)
    await runner.last.finish(charges=charges)
    assert chat.last.footer == footer


async def test_the_footer_names_the_agent_that_answered_and_omits_the_wait(
    hub, chat, clock, runner
):
    await hub.start()
    await chat.say("slow")
    await chat.say("slow, the second")
    await clock.leap(2 * HOUR)
    await runner.last.finish()
    await clock.leap(12)
    await runner.last.finish(backend="codex")
    assert [post.footer for post in chat.posts()] == ["claude · 2 h", "codex · 12 s"]


async def test_an_empty_answer_says_so_unless_it_has_files(hub, chat, runner):
    await hub.start()
    runner.outcome = {"text": " \n"}
    assert await chat.ask("one") == "The agent finished without an answer."
    runner.outcome = {"text": "", "files": (chart := File("chart.png", b"\x89PNG\0"),)}
    await chat.say("two", place=RANDOM)
    assert [(post.text, post.file) for post in chat.posts(RANDOM)] == [("", None), ("", chart)]


async def test_notices_are_posted_at_once_and_once_and_notify_nobody(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(notices=("First.",))
    assert [(post.text, post.notify, post.title) for post in chat.posts()] == [
        ("First.", "", "slow")
    ]
    await runner.last.show(step="Thinking")
    await runner.last.show(notices=("First.", "Second."))
    await runner.last.finish(notices=("First.", "Second.", "Third."))
    assert chat.texts() == ["First.", "Second.", "Third.", "Done: slow"]


async def test_the_audit_gets_each_call_once_with_what_the_turn_changed(hub, chat, runner):
    await hub.start()
    runner.slow_jobs = {Job.PUBLISH}
    await chat.say("!pr")
    await runner.last.show(tools=(ToolRecord(command("git push"), "waiting"),))
    allowed = ToolRecord(command("git push"), "allowed", "bob")
    await runner.last.finish(tools=(allowed,), changed=("a.txt",), commit="abc123")
    assert hub.sql("SELECT call_id, verdict, decided_by FROM tool_calls") == [
        ("git push", "allowed", "bob")
    ]
    assert hub.sql("SELECT author_name, result, backend, changed, git_commit FROM turns") == [
        ("alice", "answered", "claude", '["a.txt"]', "abc123")
    ]


async def test_old_text_is_forgotten_but_the_message_never_runs_again(hub, chat, clock, runner):
    await hub.start(retention_days=2)
    old = await chat.say("old")
    await clock.leap(DAY)
    await chat.say("recent")
    await clock.leap(DAY + 2 * HOUR)
    await chat.deliver(old)
    await chat.say("new")
    assert runner.texts() == ["old", "recent", "new"]
    assert [earlier.request for earlier in runner.last.spec.history] == ["recent"]
    assert hub.sql("SELECT text FROM turns ORDER BY id") == [("",), ("recent",), ("new",)]


async def test_more_old_turns_than_one_transaction_takes_are_all_forgotten(hub, chat, clock):
    await hub.start(retention_days=2)
    await chat.say("old")
    hub.sql(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < 500)"
        " INSERT INTO turns (tag, platform, channel, message_id, thread, conversation, owner,"
        " author, message, command, text, lane, state, at, finished_at)"
        " SELECT tag, platform, channel, n, thread, conversation, owner,"
        " author, message, command, text, lane, state, at, finished_at FROM turns, copies"
    )
    await clock.leap(3 * DAY)
    await clock.advance(5)
    assert hub.sql("SELECT text, count(*) FROM turns GROUP BY text") == [("", 501)]


async def test_a_missed_mute_holds_though_it_ends_while_the_next_turn_is_admitted(
    hub, chat, clock, runner, monkeypatch
):
    async def slow_person(self, user, place):
        await clock.sleep(1 if user == BOB else 2)
        return chat.people[user]

    await hub.start()
    here = {"place": thread_of(await chat.say("!task mend it")), "mention": False}
    await hub.stop()
    chat.write("!mute", by=BOB, **here)
    monkeypatch.setattr("tests.hub.harness.platform.MemoryPlatform.person", slow_person)
    chat.faults.hang("history")
    await hub.start()
    await chat.say("go on", **here)
    await chat.faults.mend()
    await clock.advance(30)
    assert runner.texts() == ["mend it"]
