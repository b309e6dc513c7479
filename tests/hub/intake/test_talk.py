"""People can talk in a thread of the bot's, and it costs no turn."""

from dataclasses import replace

import pytest

from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, thread_of
from tests.hub.harness.clock import DAY, HOUR
from tests.hub.harness.seams import File, Question

HINT = "**If that was for me, mention me**"


class Thread:
    """People write here without a mention, unless a test says otherwise."""

    def __init__(self, chat, runner, place, **marks):
        self.place = place
        self._chat, self._runner = chat, runner
        self._details = {"place": place, "mention": False, **marks}

    def write(self, text, **details):
        return self._chat.write(text, **self._details | details)

    async def runs(self, text, **details):
        before = len(self._runner.runs)
        await self._chat.deliver(self.write(text, **details))
        return len(self._runner.runs) > before

    @property
    def hints(self):
        return [post for post in self._chat.posts(self.place) if HINT in post.text]


@pytest.fixture
async def task(hub, chat, runner):
    """Alice has started it, and has had an answer."""
    await hub.start()
    return Thread(chat, runner, thread_of(await chat.say("!task mend it")))


async def test_a_bystander_is_told_once_how_to_address_the_bot(hub, chat, task):
    assert not await task.runs("lunch?", by=BOB)
    (hint,) = task.hints
    assert not hint.notify
    await hub.crash_and_restart()
    assert not await task.runs("I had that too", by=CAROL)
    assert task.hints == [hint]
    assert hub.sql("SELECT count(*) FROM turns") == [(1,)]


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("also add tests", True),
        ("Nice! Can you make it faster?", True),
        ("please use a queue", True),
        ("I would add tests", False),
        ("fixed it yesterday", False),
        ("can you come at noon?", False),
        ("fix", False),
    ],
)
async def test_a_bystanders_order_is_for_the_bot(task, text, runs):
    assert await task.runs(text, by=BOB) == runs


async def test_what_was_skipped_is_context_once_with_its_author_and_files(task, runner):
    await task.runs("these fail too", by=BOB, files=[File("cases.txt", b"a")])
    assert await task.runs("do as he says")
    (quote,) = runner.last.spec.context
    assert (quote.author, quote.text) == ("bob", "these fail too\n[file: cases.txt]")
    assert [file.data for file in runner.last.spec.files] == [b"a"]
    assert await task.runs("go on")
    assert runner.last.spec.context == ()


async def test_a_skipped_message_runs_when_a_mention_is_edited_in(chat, task, runner):
    message = task.write("what about Windows?", by=BOB)
    await chat.deliver(message)
    await chat.edit(message, message.text, addressed=True)
    assert runner.texts() == ["mend it", message.text]


async def test_a_mention_holds_from_then_on_and_not_for_what_came_before(hub, task, runner):
    await task.runs("I would use a queue", by=BOB)
    await task.runs("!status", by=BOB)
    assert not await task.runs("or a lock", by=BOB)
    assert await task.runs("add tests", by=BOB, mention=True)
    assert await task.runs("and docs", by=BOB)
    await hub.restart()
    assert runner.texts() == ["mend it", "add tests", "and docs"]


@pytest.mark.parametrize(
    "text", ["🎉", "👍", ":+1::skin-tone-3:", "<:party:12345>", "👩‍💻 ❤️", "[sticker: wave]"]
)
async def test_only_emoji_cost_no_turn(task, text):
    assert not await task.runs(text)
    assert await task.runs(text, files=[File("a.png", b"a")])
    assert await task.runs(text, mention=True)


@pytest.mark.parametrize("text", ["no thanks", "no", "?", "2", "1️⃣", "12:30:45", "🎉 ship it"])
async def test_alone_with_the_bot_words_are_for_it(task, text):
    assert await task.runs(text)


@pytest.mark.parametrize(
    ("answer", "text", "runs"),
    [
        ("Done.", "thanks!", False),
        ("Done. Let me know if you need more.", "Perfect, thank you so much 🙏", False),
        ("Done.", "thanks, and on Windows?", True),
        ("Shall I push?", "great, thanks", True),
    ],
)
async def test_thanks_alone_costs_no_turn_and_needs_no_hint(task, runner, answer, text, runs):
    await task.runs("slow")
    await runner.last.finish(answer)
    assert await task.runs(text) == runs
    assert task.hints == []


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        (f"what do you think <@{BOB}>?", False),
        (f"cc <@{BOB}> <@{CAROL}>", False),
        (f"is that the bug from May, <@{BOB}>?", False),
        ("thanks bob", False),
        ("bob, can you look?", False),
        ("Hey Bob, run it on your machine", False),
        (f"add <@{BOB}> as a reviewer", True),
        (f"can you assign it to <@{BOB}>?", True),
        (f"reviewers are <@{CAROL}>, <@{BOB}>", True),
        (f"fix the test, cc <@{BOB}>", True),
        ("thanks bob, now add tests", True),
        ("bob is right about the lock", True),
        ("max, min and mean are wrong", True),
        ("what do you think now?", True),
    ],
)
async def test_talk_that_calls_on_a_colleague(task, text, runs):
    await task.runs("I had that too", by=BOB)
    assert await task.runs(text) == runs
    assert await task.runs(text, mention=True)


async def test_a_name_that_cannot_be_looked_up_loses_no_request(hub, chat, task):
    await task.runs("I had that too", by=BOB)
    chat.broken_profiles.add(BOB)
    await task.runs("bob, can you look?")
    assert hub.sql("SELECT text FROM turns") == [("mend it",), ("bob, can you look?",)]


async def test_only_the_next_message_is_taken_for_a_reply_to_a_colleague(task):
    await task.runs("lunch?", by=BOB)
    assert not await task.runs("sure, 12:30 at the thai place")
    assert await task.runs("no, the other file")


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("sure!", False),
        ("Ok, thanks 🙂", False),
        ("yes, and cover Windows too", True),
        ("coffee anyone?", False),
        ("run the tests", True),
        ("ok, now add tests", True),
        ("no tests are needed", True),
        ("テストを追加して", True),
    ],
)
async def test_after_a_colleagues_question_the_starter_may_answer_them_or_go_on(task, text, runs):
    await task.runs("lunch?", by=BOB)
    assert await task.runs(text) == runs


@pytest.mark.parametrize(
    ("remarks", "runs"), [(["nice"], True), (["lunch?"], False), (["lunch?", "brb"], False)]
)
async def test_only_a_colleagues_question_takes_the_place_of_the_agents(
    task, runner, remarks, runs
):
    await task.runs("slow")
    await runner.last.finish("Shall I go on?")
    for remark in remarks:
        await task.runs(remark, by=BOB)
    assert await task.runs("yes") == runs


@pytest.mark.parametrize("change", [{"text": "lunch at noon?"}, {"addresses_other": False}])
async def test_what_was_skipped_stays_so_though_history_shows_it_otherwise(
    hub, chat, task, runner, change
):
    """It was edited, or the colleague's message that it replied to was deleted."""
    await task.runs("hello", by=BOB)
    is_reply = "addresses_other" in change
    message = task.write("well spotted" if is_reply else "lunch?", addresses_other=is_reply)
    await chat.deliver(message)
    chat.messages[message.id] = replace(message, **change)
    await hub.restart()
    assert runner.texts() == ["mend it"]


@pytest.mark.parametrize(
    ("answer", "text", "by", "runs"),
    [
        ("Here is a plan.", "ok", ALICE, True),
        ("Here is a plan.", "thanks!", ALICE, False),
        ("Here is a plan.", "ok", BOB, False),
        ("Shall I go on?", "👍", ALICE, True),
        ("Let me know, and I will push.", ":+1:", ALICE, True),
        ("Shall I go on?", "no", ALICE, True),
        ("Shall I go on?", "lunch?", ALICE, False),
        ("Shall I go on?", "👍", BOB, False),
        ("Shall I go on?", "🎉", ALICE, False),
    ],
)
async def test_a_go_ahead_counts_from_the_person_who_was_answered(
    task, runner, answer, text, by, runs
):
    await task.runs("hello", by=BOB, mention=True)
    await task.runs("slow")
    await runner.last.finish(answer)
    assert await task.runs(text, by=by) == runs


async def test_talk_while_the_agent_works_does_not_become_a_go_ahead_later(hub, task, runner):
    await task.runs("slow")
    await task.runs("lunch?", by=BOB)
    await task.runs("ok")
    await runner.last.finish("Shall I go on?")
    await hub.restart()
    assert runner.texts() == ["mend it", "slow"]


async def test_no_hint_for_a_stranger_an_old_message_or_one_that_names_a_colleague(
    hub, clock, task
):
    await hub.stop()
    task.write("lunch?", by=BOB)
    await clock.leap(2 * HOUR)
    await hub.start(allowed_users=f"{ALICE},{BOB}")
    await task.runs("lunch?", by=CAROL)
    await task.runs(f"<@{BOB}> look", addresses_other=True)
    assert task.hints == []
    await task.runs("nice", by=BOB)
    assert len(task.hints) == 1


async def test_talk_is_acknowledged_before_its_author_is_looked_up(chat, task):
    chat.faults.hang("person")
    await task.runs("lunch?", by=BOB)
    assert (chat.acknowledged[-1].text, task.hints) == ("lunch?", [])
    await chat.faults.mend()
    assert len(task.hints) == 1


@pytest.mark.parametrize("days", [0, 60], ids=["new", "pruned"])
async def test_a_remark_under_a_refused_mention_gets_nothing(hub, chat, clock, runner, days):
    await hub.start(session_scope="thread", allowed_users=ALICE)
    thread = Thread(chat, runner, thread_of(await chat.say("help me out", by=CAROL)))
    await clock.leap(days * DAY)
    assert not await thread.runs("I will get you added")
    assert not await thread.runs("check with ops")
    assert len(chat.posts()) == 1


async def test_a_strangers_remark_does_not_take_the_thread_under_a_post(hub, chat, runner):
    await hub.start(allowed_users=ALICE)
    await chat.say("explain it")
    place = replace(GENERAL, thread=chat.last.id)
    thread = Thread(chat, runner, place, mention=True, only_by_thread=True)
    assert not await thread.runs("I wondered too", by=CAROL)
    assert await thread.runs("and in short?")


async def test_a_thread_is_still_its_starters_after_retention(hub, clock, task):
    await clock.leap(200 * DAY)
    assert hub.sql("SELECT message FROM turns") == [("",)]
    assert not await task.runs("I had that too", by=BOB)
    assert await task.runs("and the other one?")


async def test_under_a_post_of_the_bots_the_first_request_starts_the_thread(hub, chat, runner):
    await hub.start()
    await chat.say("explain it")
    place = replace(GENERAL, thread=chat.last.id)
    thread = Thread(chat, runner, place, mention=True, only_by_thread=True)
    assert not await thread.runs("nice!", by=CAROL)
    assert await thread.runs("and in short?", by=BOB)
    assert not await thread.runs("I wondered too", by=CAROL)
    await thread.runs("!mute", by=BOB)
    assert not await thread.runs("more", by=BOB)
    assert await thread.runs("more", by=BOB, only_by_thread=False)


async def test_muted_the_bot_hears_mentions_commands_and_answers(chat, task, runner):
    await task.runs("!mute")
    assert chat.last.text.startswith("Muted")
    assert not await task.runs("add tests")
    assert await task.runs("slow", mention=True)
    assert [quote.text for quote in runner.last.spec.context] == ["add tests"]
    await runner.last.ask(Question("Which colour?"))
    await task.runs("green")
    assert [decision.text for decision in runner.last.decisions] == ["green"]
    await task.runs("!stop")
    assert runner.last.cancelled
    assert task.hints == []


async def test_unmuted_the_bot_hears_everything_even_in_a_thread_of_peoples(hub, chat, runner):
    await hub.start()
    thread = Thread(chat, runner, thread_of(await chat.say("a topic", mention=False)))
    await thread.runs("!unmute", mention=True)
    assert await thread.runs("lunch?", by=BOB)
    assert not await thread.runs(f"<@{ALICE}> look", by=BOB, addresses_other=True)


async def test_catch_up_keeps_muting_in_order(hub, task, runner):
    await hub.stop()
    for text in ("one", "!mute", "two", "!unmute", "three", "!mute", "four"):
        task.write(text)
    await hub.start()
    await hub.restart()
    assert runner.texts() == ["mend it", "one", "three"]
    assert "two" in [quote.text for quote in runner.last.spec.context]


@pytest.mark.parametrize(("command", "by", "runs"), [("!mute", ALICE, 1), ("!unmute", BOB, 2)])
async def test_a_missed_command_holds_for_a_message_that_arrives_before_it(
    hub, chat, task, runner, command, by, runs
):
    await hub.stop()
    task.write(command)
    chat.faults.hang("history")
    await hub.start()
    await task.runs("go on", by=by)
    await chat.faults.mend()
    assert len(runner.runs) == runs


async def test_a_stranger_can_neither_mute_nor_unmute(hub, chat, task, runner):
    await hub.restart(allowed_users=f"{ALICE},{BOB}")
    await chat.deliver(task.write("!mute", by=CAROL), task.write("go on"))
    await chat.deliver(task.write("!unmute", by=CAROL), task.write("lunch?", by=BOB))
    assert runner.texts() == ["mend it", "go on"]


@pytest.mark.parametrize("command", ["!mute", "!unmute"])
async def test_outside_a_thread_muting_is_explained(hub, chat, runner, command):
    await hub.start(session_scope="thread")
    assert "In a DM I answer every message" in await chat.ask(command, place=DM)
    assert f"Send `{command}` inside a thread" in await chat.ask(command)
    assert await Thread(chat, runner, chat.last.place).runs("add tests")


async def test_old_remarks_are_pruned(hub, clock, task):
    await task.runs("lunch?", by=BOB)
    assert hub.sql("SELECT author FROM remarks") == [(BOB,)]
    await clock.leap(100 * DAY)  # catch-up then reads the message once more
    await clock.leap(HOUR)
    assert hub.sql("SELECT author FROM remarks") == []


@pytest.mark.parametrize("text", ["stop", "Stop!", "STOP…", " stop ?! ", "stop。"])
async def test_a_bare_stop_to_the_bot_is_the_command(task, runner, text):
    await task.runs("slow")
    await task.runs(text, by=BOB)
    assert not runner.last.cancelled
    await task.runs(text)
    assert runner.last.cancelled


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("Help?", ("help", "")),
        ("status.", ("status", "")),
        ("Status  all!", ("status", "all")),
        ("stop all", ("", "stop all")),
        ("help me", ("", "help me")),
    ],
)
async def test_only_a_bare_word_is_a_command(hub, chat, text, stored):
    await hub.start()
    await chat.say(text)
    await chat.say(text, mention=False)
    assert hub.sql("SELECT command, text FROM turns") == [stored]


async def test_help_with_a_file_is_a_request(task):
    assert await task.runs("help!", files=[File("error.png", b"a")])
