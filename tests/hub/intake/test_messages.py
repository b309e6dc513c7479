"""Which messages become turns, where they are answered, and how the queue follows changes."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL, OTHER_BOT, RANDOM, Chat, thread_of
from tests.hub.harness.seams import ChatError, Fatal, File, RetryLater, StoreError

TOO_MANY = (
    "You have 2 messages waiting, which is the limit (`MAX_QUEUED_PER_USER`). "
    "Send this one again when some have run."
)


async def test_a_mention_is_answered_where_it_was_written_and_notifies_its_author(hub, chat):
    await hub.start()
    message = await chat.say("hello")
    (answer,) = chat.posts()
    assert (answer.text, answer.footer, answer.buttons) == ("Done: hello", "claude · 0.0 s", [])
    assert (answer.place, answer.reply_to, answer.notify) == (GENERAL, message.id, ALICE)


async def test_a_direct_message_needs_no_mention(hub, chat):
    await hub.start(session_scope="thread")
    await chat.say("hello", place=DM, mention=False)
    assert chat.texts(DM) == ["Done: hello"]


@pytest.mark.parametrize(
    ("details", "served"),
    [({}, False), ({"files": [File("a.txt", b"a")]}, True), ({"quoted": "bob: look"}, True)],
)
async def test_a_direct_message_without_words_counts_if_it_carries_something(
    hub, chat, details, served
):
    await hub.start()
    await chat.say(" ", place=DM, mention=False, **details)
    assert len(chat.posts()) == served


async def test_a_bare_mention_is_asked_what_to_do(hub, chat, runner):
    await hub.start()
    assert await chat.ask("") == "What shall I do? `!help` lists commands."
    assert runner.runs == []


async def test_side_talk_and_bots_start_no_turn(hub, chat):
    await hub.start(session_scope="thread")
    thread = thread_of(await chat.say("start"))
    await chat.say("just chatting", mention=False)
    await chat.say(f"<@{BOB}> have a look", place=thread, mention=False, addresses_other=True)
    await chat.say("I am a bot", by=OTHER_BOT, place=thread)
    await chat.say("me too", by=OTHER_BOT)
    await chat.say("go on", place=thread, mention=False)
    assert chat.texts() == chat.texts(thread) == ["Done: start", "Done: go on"]
    assert hub.sql("SELECT count(*) FROM turns") == [(2,)]


@pytest.mark.parametrize("scope", ["channel", "thread"])
async def test_a_thread_that_people_opened_always_needs_a_mention(hub, chat, scope):
    await hub.start(session_scope=scope)
    thread = thread_of(await chat.say("a topic", mention=False))
    await chat.say("join us", place=thread)
    await chat.say("between us", place=thread, mention=False)
    assert chat.texts() == chat.texts(thread) == ["Done: join us"]


async def test_a_command_needs_no_mention_where_the_bot_was_spoken_to(hub, chat):
    await hub.start()
    await chat.say("!stop", mention=False)
    await chat.say("hello")
    await chat.say("!stop", mention=False)
    await chat.say("!stpo", mention=False)
    await chat.say("!stop", place=RANDOM, mention=False)
    assert chat.texts() == ["Done: hello", "Nothing is running here."]


async def test_a_command_that_was_ignored_is_still_ignored_when_history_is_read(hub, chat):
    await hub.start()
    await chat.say("!new", mention=False)
    await chat.say("hello")
    await hub.restart()
    assert chat.texts() == ["Done: hello"]


async def test_channel_scope_shares_a_session_and_answers_where_asked(hub, chat, runner):
    await hub.start()
    await chat.say("one")
    thread = thread_of(await chat.say("a topic", mention=False))
    for place in (thread, RANDOM, DM):
        await chat.say("two", place=place)
    assert [post.place for post in chat.posts()] == [GENERAL, thread, RANDOM, DM]
    sessions = [[session.id for session in run.spec.sessions] for run in runner.runs]
    assert sessions == [[], ["session-1"], [], []]
    assert [len(run.spec.history) for run in runner.runs] == [0, 1, 0, 0]


async def test_thread_scope_gives_each_mention_a_thread_and_a_session(hub, chat, runner):
    await hub.start(session_scope="thread")
    one, two = thread_of(await chat.say("one")), thread_of(await chat.say("two"))
    await chat.say("more", place=one, mention=False)
    assert [(post.place, post.title) for post in chat.posts()] == [
        (one, "one"),
        (two, "two"),
        (one, "more"),
    ]
    assert [run.session.id for run in runner.runs] == ["session-1", "session-2", "session-1"]


async def test_a_thread_keeps_its_conversation_when_the_scope_changes(hub, chat, runner):
    await hub.start(session_scope="thread")
    thread = thread_of(await chat.say("one"))
    await hub.restart(session_scope="channel")
    await chat.say("two", place=thread, mention=False)
    assert [run.session.id for run in runner.runs] == ["session-1", "session-1"]


@pytest.mark.parametrize("place", [GENERAL, DM])
async def test_a_task_opens_a_thread_with_its_own_session_and_worktree(hub, chat, runner, place):
    await hub.start()
    await chat.say("hello", place=place)
    thread = thread_of(await chat.say("!task mend it", place=place))
    await chat.say("and test it", place=thread, mention=False)
    assert chat.texts(thread) == ["Done: mend it", "Done: and test it"]
    assert [(run.session.id, run.spec.worktree) for run in runner.runs] == [
        ("session-1", False),
        ("session-2", True),
        ("session-2", True),
    ]


async def test_a_task_needs_words_and_a_place_where_a_thread_can_open(hub, chat, runner):
    chat.threads_in_dms = False
    await hub.start()
    thread = thread_of(await chat.say("a topic", mention=False))
    await chat.say("!task")
    await chat.say("!task", place=thread)
    await chat.say("!task mend it", place=DM)
    *without_words, in_dm = chat.texts()
    assert [text.startswith("Write `!task` and what to do") for text in without_words] == [True] * 2
    assert "needs a thread" in in_dm and "without `!task`" in in_dm
    assert runner.runs == []


async def test_two_platforms_keep_their_messages_and_sessions_apart(hub, chat, clock, runner):
    other = Chat(clock, "other")
    hub.chats.append(other)
    await hub.start()
    first, second = await chat.say("one"), await other.say("two")
    assert (first.place.channel, first.id) == (second.place.channel, second.id)
    assert (chat.texts(), other.texts()) == (["Done: one"], ["Done: two"])
    assert runner.last.spec.sessions == ()


async def test_a_message_runs_once_however_often_it_is_delivered(hub, chat, runner):
    await hub.start()
    message = chat.write("slow")
    await chat.deliver(message, message)
    await chat.deliver(message)
    await runner.last.finish()
    await chat.deliver(message)
    await hub.crash_and_restart()
    await chat.deliver(message)
    assert chat.texts() == ["Done: slow"]
    assert chat.acknowledged.count(message) == 5


async def test_a_message_is_acknowledged_before_its_author_is_looked_up(hub, chat):
    await hub.start()
    chat.faults.hang("person")
    message = await chat.say("hello")
    assert (chat.acknowledged, chat.texts()) == ([message], [])
    await chat.faults.mend()
    assert chat.texts() == ["Done: hello"]


async def test_what_cannot_be_stored_ends_the_hub_and_is_not_acknowledged(hub, chat):
    await hub.start()
    hub.fail_writes(StoreError("the disk is full"))
    await chat.say("no room")
    with pytest.raises(StoreError, match="the disk is full"):
        await hub.exited()
    assert chat.acknowledged == []
    await hub.start()
    assert chat.texts() == ["Done: no room"]


async def test_a_request_gets_a_reaction_and_a_command_that_acts_at_once_does_not(hub, chat, clock):
    await hub.start()
    running, waiting = await chat.say("slow"), await chat.say("next")
    await chat.say("!help")
    await clock.advance(1)
    assert chat.reactions == [running, waiting]


async def test_reactions_are_left_out_while_the_platform_says_to_wait(hub, chat, clock):
    await hub.start()
    chat.faults.fail("react", RetryLater(10))
    await chat.say("limited")
    await clock.advance(5)
    await chat.say("too soon")
    await clock.advance(6)
    late = await chat.say("late enough")
    await clock.advance(1)
    assert chat.reactions == [late]
    assert chat.texts() == ["Done: limited", "Done: too soon", "Done: late enough"]


async def test_a_reaction_that_fails_is_not_tried_again(hub, chat, clock):
    await hub.start()
    chat.faults.fail("react", ChatError("server error"))
    await chat.say("one")
    second = await chat.say("two")
    await clock.advance(5)
    assert chat.reactions == [second]


async def test_a_revoked_token_met_in_a_reaction_ends_the_hub(hub, chat, clock):
    await hub.start()
    chat.faults.fail("react", Fatal("the token was revoked"))
    await chat.say("hello")
    await clock.advance(1)
    with pytest.raises(Fatal, match="revoked"):
        await hub.exited()


async def test_editing_and_deleting_change_the_queue(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    edited, deleted = await chat.say("a typo"), await chat.say("never")
    await chat.say("last")
    await chat.edit(edited, "mended", quoted="bob: look")
    await chat.delete(deleted)
    assert "- **Queue:** alice's turn has run for 0.0 s, 2 waiting\n" in await chat.ask("!status")
    await runner.last.finish()
    assert chat.texts()[1:] == ["Done: slow", "Done: mended", "Done: last"]
    assert [quote.text for quote in runner.runs[1].spec.context] == ["bob: look"]


async def test_an_edit_reaches_a_message_that_waits_for_a_slot(hub, chat, runner):
    runner.slots = 1
    await hub.start()
    await chat.say("slow", place=RANDOM)
    await chat.edit(await chat.say("a typo"), "mended")
    await chat.delete(await chat.say("never", place=DM))
    await runner.last.finish()
    assert chat.texts() == ["Done: slow", "Done: mended"]


async def test_an_edit_can_remove_a_file(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await chat.edit(await chat.say("see", files=[File("a.txt", b"a")]), "see", files=())
    await runner.last.finish()
    assert (runner.last.spec.text, runner.last.spec.files) == ("see", ())


async def test_a_waiting_message_edited_into_a_command_acts_at_once(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await chat.edit(await chat.say("model cheap"), "!model cheap")
    assert chat.texts() == ["The model is `cheap` from the next turn."]
    await runner.last.finish()
    assert runner.texts() == ["slow"]


async def test_a_waiting_task_stays_a_task_when_it_is_edited(hub, chat, runner):
    runner.slots = 1
    await hub.start()
    await chat.say("slow")
    task = await chat.say("!task a typo")
    await chat.edit(task, "!task mended")
    await runner.last.finish()
    assert chat.texts(thread_of(task)) == ["Done: mended"]


async def test_a_message_that_has_started_is_not_changed_by_an_edit_or_a_deletion(
    hub, chat, runner
):
    await hub.start()
    finished, running = await chat.say("one"), await chat.say("slow")
    for message in (finished, running):
        await chat.edit(message, "changed")
        await chat.delete(message)
    await runner.last.finish()
    assert chat.texts() == ["Done: one", "Done: slow"]


async def test_a_mention_that_is_edited_in_runs_once(hub, chat):
    await hub.start()
    message = await chat.say("forgot it", mention=False)
    await chat.edit(message, "forgot it!")
    assert chat.texts() == []
    await chat.edit(message, "forgot it", addressed=True)
    assert chat.texts() == ["Done: forgot it"]
    await hub.restart()
    assert chat.texts() == ["Done: forgot it"]


async def test_the_queue_limit_counts_one_persons_waiting_messages_everywhere(hub, chat, runner):
    runner.slots = 1
    await hub.start(max_queued_per_user=2)
    await chat.say("slow")
    await chat.say("one")
    await chat.say("two", place=RANDOM)
    assert await chat.ask("three", place=DM) == TOO_MANY
    assert await chat.ask("!undo") == TOO_MANY
    assert await chat.ask("!steer three", place=DM) == TOO_MANY
    assert await chat.ask("!model cheap") == "The model is `cheap` from the next turn."
    await chat.say("of bob", by=BOB)
    await runner.last.finish()
    assert sorted(runner.texts()) == ["of bob", "one", "slow", "two"]
    assert await chat.ask("three") == "Done: three"
