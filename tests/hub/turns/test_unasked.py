"""A turn that no person started: its silence, its heading and its limits."""

from dataclasses import replace

import pytest

from gateway.hub.policy import wakes
from gateway.model.chat_errors import Detour
from gateway.model.runner import File, Quote
from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL
from tests.hub.harness.runner import command
from tests.hub.harness.seams import Access, Intent, NewTurn, Origin, OriginKind

HEADING = "Daily check"


@pytest.fixture
def submit(hub, clock):
    async def submit(text, key="once", kind=OriginKind.SCHEDULE, place=GENERAL, **fields):
        fields = {"heading": HEADING, "conversation": f"{place.key}:{key}", **fields}
        new = NewTurn(
            origin=Origin(kind, key),
            requester=BOB,
            requested_at=clock.now(),
            place=place,
            intent=Intent(text=text),
            **fields,
        )
        return await hub.submit(lambda db: new)

    return submit


def thread_below(heading):
    return replace(heading.place, thread=heading.id)


@pytest.mark.parametrize("scope", ["channel", "thread"])
async def test_a_reply_below_the_heading_goes_on_in_its_conversation(
    hub, chat, runner, submit, scope
):
    await hub.start(session_scope=scope)
    await submit("look", access_limit=Access.READ_ONLY, quotes=(Quote("make", "failed"),))
    heading, answer = chat.posts()
    assert (heading.text, heading.place, heading.notify) == (HEADING, GENERAL, "")
    assert (answer.text, answer.place, answer.notify) == ("Done: look", thread_below(heading), BOB)

    await hub.restart()
    await chat.say("please fix it", place=answer.place, mention=False)
    scheduled, asked = (run.spec for run in runner.runs)
    assert asked.conversation == scheduled.conversation
    assert [exchange.request for exchange in asked.history] == ["look"]
    assert (scheduled.access, scheduled.may_stay_silent) == (Access.READ_ONLY, True)
    assert (asked.access, asked.may_stay_silent) == (Access.ASK, False)
    assert scheduled.context == (Quote("make", "failed"),)


async def test_a_reply_that_came_while_we_were_away_is_caught_up(hub, chat, submit):
    await hub.start()
    await submit("look")
    await hub.stop()
    chat.write("please fix it", place=chat.last.place, mention=False)
    await hub.start()
    assert chat.last.text == "Done: please fix it"


@pytest.mark.parametrize(
    "answer", ["NOTHING_TO_REPORT", "I looked.\n\n**NOTHING_TO_REPORT**.\n", "`NOTHING_TO_REPORT`"]
)
async def test_silence_leaves_no_trace_in_chat(hub, chat, runner, clock, submit, answer):
    chat.working_sign_seconds = 10
    await hub.start()
    await submit("slow")
    await clock.advance(60)
    await runner.last.finish(answer)
    assert (chat.messages, chat.working_signs) == ({}, [])
    assert hub.sql("SELECT result FROM turns") == [("silent",)]


@pytest.mark.parametrize(
    "outcome",
    [
        {"changed": ("a.txt",)},
        {"files": (File("a.txt", b"a"),)},
        {"is_error": True},
        {"notices": ("The tracker is down.",)},
    ],
)
async def test_it_is_not_silent_about_what_has_happened(hub, chat, runner, submit, outcome):
    await hub.start()
    await submit("slow")
    await runner.last.finish("NOTHING_TO_REPORT", **outcome)
    assert "Nothing to report." in chat.texts(thread_below(chat.posts()[0]))


async def test_only_the_last_line_of_an_unasked_turn_silences_it(hub, chat, runner, submit):
    await hub.start()
    await submit("slow")
    await runner.last.finish("The log says NOTHING_TO_REPORT")
    await chat.say("slow")
    await runner.last.finish("NOTHING_TO_REPORT")
    assert chat.texts() == [HEADING, "The log says NOTHING_TO_REPORT", "NOTHING_TO_REPORT"]


async def test_a_card_opens_the_thread_and_the_answer_follows_it(hub, chat, runner, submit):
    await hub.start()
    await submit("slow")
    await runner.last.ask(command("touch a"))
    heading, card = chat.posts()
    await chat.press(card, "Allow", by=BOB)
    await runner.last.finish("NOTHING_TO_REPORT")
    assert not card.buttons
    assert chat.texts(GENERAL) == [HEADING]
    assert chat.texts(thread_below(heading))[1:] == ["Nothing to report."]


async def test_a_heading_that_was_sent_before_a_crash_is_not_sent_again(hub, chat, submit):
    await hub.start()
    chat.faults.hang("send", times=1, after_effect=True)
    await submit("look")
    assert chat.texts() == [HEADING]
    await hub.crash_and_restart()
    heading, answer = chat.posts()
    assert answer.place == thread_below(heading)


async def test_a_dm_without_threads_gets_both_posts(hub, chat, submit):
    chat.threads_in_dms = False
    await hub.start()
    await chat.say("hello", place=DM)
    await submit("look", place=DM)
    assert chat.texts(DM) == ["Done: hello", HEADING, "Done: look"]


async def test_in_a_channel_that_takes_no_posts_the_answer_goes_to_a_dm(hub, chat, submit):
    chat.closed_places[GENERAL] = Detour.DM
    await hub.start()
    await submit("look")
    assert chat.texts(chat.dm_of(BOB))[-1] == "Done: look"


async def test_it_starts_with_the_limits_of_its_channel(hub, chat, runner, submit):
    await hub.start()
    await chat.say("!access none", by=ALICE)
    await submit("look", access_limit=Access.FULL)
    assert runner.last.spec.access is Access.NONE


async def test_wakes_and_failures_count_until_a_person_writes(hub, chat, runner, submit):
    async def wake(number, kind=OriginKind.BACKGROUND):
        await submit("look", f"wake {number}", kind, heading="", conversation=GENERAL.key)

    def limits_reached(db):
        failing = wakes.keep_failing(db, GENERAL.key, OriginKind.BACKGROUND)
        return wakes.are_used_up(db, GENERAL.key), failing

    await hub.start()
    for number in range(17):
        await wake(number, OriginKind.PULL_REQUEST)
    runner.outcome = {"is_error": True}
    for number in (17, 18, 19):
        assert await hub.database.read(limits_reached) == (False, False)
        await wake(number)
    assert await hub.database.read(limits_reached) == (True, True)
    await chat.say("!status")
    assert await hub.database.read(limits_reached) == (False, False)
