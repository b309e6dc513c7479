"""Where posts go when the bot may not post where it was asked."""

import pytest

from gateway.model.chat_errors import Detour
from tests.hub.harness.chat import BOB, DM, GENERAL, thread_of
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, File, Job, Refused

CAUSE = r"Cannot post in \#general: the bot may not post there."
LONG = "a" * 4000 + "b"


def undelivered(tmp_path):
    return sorted(path.read_text() for path in tmp_path.glob("data/undelivered/*"))


async def test_no_agent_runs_where_nothing_can_be_posted(hub, chat, runner):
    chat.closed_places[GENERAL] = Detour.DM
    chat.tells_of_closed_places = True
    await hub.start()
    await chat.say("hello")
    await hub.restart()
    assert runner.runs == []
    assert chat.texts() == chat.texts(DM)
    assert chat.texts() == [
        f"**Not started.** {CAUSE}\n\n"
        "Have the channel's admin add the bot or let it post, or ask somewhere else."
    ]


@pytest.mark.parametrize("is_thread_open", [True, False])
async def test_the_agent_runs_if_a_place_nearby_will_do(hub, chat, runner, is_thread_open):
    chat.closed_places[GENERAL] = Detour.THREAD
    chat.tells_of_closed_places = True
    await hub.start()
    message = chat.write("hello")
    if not is_thread_open:
        chat.closed_places[thread_of(message)] = Detour.CHANNEL
    await chat.deliver(message)
    assert len(runner.runs) == is_thread_open
    assert chat.last.place == (thread_of(message) if is_thread_open else DM)


async def test_a_check_that_fails_stops_no_turn(hub, chat, monkeypatch):
    async def fail(self, place):
        raise ChatError("server error")

    monkeypatch.setattr("tests.hub.harness.platform.MemoryPlatform.check_posting", fail)
    await hub.start()
    assert await chat.ask("hello") == "Done: hello"


@pytest.mark.parametrize("detour", list(Detour))
async def test_a_whole_answer_takes_the_detour_after_a_line_that_says_why(
    hub, chat, clock, runner, detour
):
    await hub.start()
    place = GENERAL
    if detour is Detour.CHANNEL:
        place = thread_of(await chat.say("a topic", mention=False))
    chat.closed_places[place] = detour
    message = await chat.say("slow", place=place)
    await clock.advance(10)
    await runner.last.finish(LONG, files=(File("a.txt", b"a"),))

    goal = {Detour.THREAD: thread_of(message), Detour.CHANNEL: GENERAL, Detour.DM: DM}[detour]
    why, first, second, upload = chat.posts(goal)
    assert "the bot may not post there." in why.text
    assert (first.text + second.text, upload.file.data) == (LONG, b"a")
    assert (first.notify, first.reply_to) == (message.author, "")
    assert len(chat.posted) == 4
    assert hub.sql("SELECT * FROM outbox") == []


async def test_a_detour_nearby_is_explained_once_for_a_turn(hub, chat, runner):
    chat.closed_places[GENERAL] = Detour.THREAD
    await hub.start()
    message = await chat.say("slow")
    await runner.last.ask(command("make"))
    await chat.press(chat.last, "Allow")
    await runner.last.finish()
    why, _card, answer = chat.texts(thread_of(message))
    assert (why, answer) == ("This comes here, since the bot may not post there.", "Done: slow")


@pytest.mark.parametrize("scope", ["thread", "channel"])
async def test_a_conversation_that_loses_its_thread_says_how_to_go_on(hub, chat, scope):
    await hub.start(session_scope=scope)
    thread = thread_of(await chat.say("a topic", mention=False))
    chat.closed_places[thread] = Detour.CHANNEL
    await chat.say("hello", place=thread)
    why, _answer = chat.texts(GENERAL)
    assert ("write to me in a DM" in why) == (scope == "thread")


async def test_places_that_point_at_each_other_end_in_the_dm(hub, chat):
    await hub.start()
    message = chat.write("hello")
    chat.closed_places |= {GENERAL: Detour.THREAD, thread_of(message): Detour.CHANNEL}
    await chat.deliver(message)
    why, answer = chat.posts()
    assert (why.place, answer.place, answer.text) == (DM, DM, "Done: hello")


@pytest.mark.parametrize("why", ["closed", "refused"])
async def test_what_can_go_nowhere_is_kept(hub, chat, tmp_path, why):
    chat.closed_places[GENERAL] = Detour.DM
    if why == "closed":
        chat.closed_places[DM] = Detour.DM
    else:
        chat.faults.fail("dm_with", Refused("no DM"), times=99)
    await hub.start()
    await chat.say("hello")
    assert (chat.texts(), undelivered(tmp_path)) == ([], ["Done: hello"])
    assert hub.sql("SELECT * FROM outbox") == []


@pytest.mark.parametrize("sent", [0, 1, 2])
async def test_a_detour_is_taken_once_through_a_crash(hub, chat, runner, sent):
    chat.closed_places[GENERAL] = Detour.DM
    await hub.start()
    await chat.say("slow")
    chat.faults.hang("send", place=DM, skip=sent, after_effect=True, times=1)
    await runner.last.finish(LONG)
    await hub.crash_and_restart()
    why, *parts = chat.texts()
    assert why.startswith(CAUSE)
    assert parts == ["a" * 4000, "b"]


async def test_a_card_is_answered_and_closed_where_it_went(hub, chat, runner):
    chat.closed_places[GENERAL] = Detour.DM
    await hub.start()
    await chat.say("slow")
    await runner.last.ask(command("make"))
    card = chat.last
    assert card.place == DM
    assert await chat.press(card, "Allow") == ""
    assert (card.buttons, card.footer) == ([], "Allowed by alice")
    assert chat.faults.places_of("edit") == [DM]


@pytest.mark.parametrize(("detour", "told"), [(Detour.THREAD, (BOB,)), (Detour.DM, ())])
async def test_a_card_mentions_its_approvers_only_where_they_can_see_it(
    hub, chat, runner, detour, told
):
    chat.closed_places[GENERAL] = detour
    await hub.start(approvers=BOB)
    await chat.say("slow")
    await runner.last.ask(command("make"))
    assert (chat.last.buttons, chat.last.also_notify) == (["Allow", "Deny"], told)


async def test_an_edit_that_waits_goes_with_its_card(hub, chat, runner):
    chat.closed_places[GENERAL] = Detour.DM
    await hub.start()
    await chat.say("slow")
    chat.faults.hang("dm_with")
    await runner.last.ask(command("make"))
    await runner.last.finish()
    await chat.faults.mend()
    _, card, answer = chat.posts(DM)
    assert (card.buttons, answer.text) == ([], "Done: slow")
    assert chat.faults.places_of("edit") == [DM]


@pytest.mark.parametrize("scope", ["channel", "thread"])
async def test_a_private_answer_stays_in_its_place_and_is_marked(hub, chat, scope):
    await hub.start(session_scope=scope)
    message = await chat.say("!help", is_private=True)
    assert (chat.last.place, chat.last.versions[0].private_to) == (GENERAL, message.id)


@pytest.mark.parametrize("fault", ["closed", "failing"])
async def test_a_private_answer_goes_only_to_its_authors_dm(hub, chat, clock, fault):
    await hub.start()
    if fault == "closed":
        chat.closed_places[GENERAL] = Detour.THREAD
    else:
        chat.faults.spoil("send", ChatError("server error"), lambda post: post.private_to)
    await chat.say("!help", by=BOB, is_private=True)
    await clock.advance(60)
    assert [post.place for post in chat.posts()] == [chat.dm_of(BOB)] * 2
    assert set(chat.faults.places_of("send")) == {GENERAL, chat.dm_of(BOB)}
    preface = chat.posts()[0].text
    assert "privately" in preface and "admin" not in preface


async def test_an_answers_buttons_work_only_where_it_went(hub, chat, runner):
    chat.closed_places[GENERAL] = Detour.DM
    runner.outcome = {"changed": ("a.py",)}
    await hub.start()
    await chat.say("hello")
    answer = chat.last
    assert "too old" in await chat.press(answer, "Diff", place=chat.dm_of(BOB), by=BOB)
    assert await chat.press(answer, "Diff") == ""
    assert (runner.last.spec.job, chat.last.place) == (Job.DIFF, DM)
