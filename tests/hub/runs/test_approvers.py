"""A card reaches those who can answer it, wherever it was asked for."""

from dataclasses import replace

import pytest

from gateway.model.chat_errors import Detour
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, GROUP, GUEST, RANDOM
from tests.hub.harness.clock import HOUR
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.platform import MemoryPlatform
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, Person, Question, Refused, ToolKind, ToolState

TOUCH = command("touch a")
PLAN = Question("Paint it all.", is_plan=True)
LONG_EDIT = ToolState(id="1", name="Edit", kind=ToolKind.EDIT, detail="+" * 3000 + "END")
HUGE_EDIT = replace(LONG_EDIT, detail="+" * 30_000)
BOTH = f"{BOB},{CAROL}"
TOLD_LATE = "About the card above: For bob to approve, by DM."
NOBODY_REACHED = "No approver could be reached from here. Press `Deny` to withdraw it"


async def card_for(chat, runner, subject=TOUCH, place=GENERAL):
    await chat.say("slow, and personal", place=place)
    await runner.last.ask(subject)
    return next(post for post in reversed(chat.posts(place)) if post.buttons)


def copies(chat):
    return [post for user in (BOB, CAROL) for post in chat.posts(chat.dm_of(user))]


@pytest.mark.parametrize("subject", [TOUCH, PLAN], ids=["tool call", "plan"])
@pytest.mark.parametrize(
    ("settings", "told", "line"),
    [
        ({"approvers": BOTH}, (BOB, CAROL), "For bob or carol to approve."),
        ({"approvers": f"{ALICE},{BOB}", "self_approval": False}, (BOB,), "For bob to approve."),
        (
            {"allowed_users": f"{ALICE},{BOB}", "self_approval": False},
            (BOB,),
            "For bob to approve.",
        ),
        ({"approvers": GROUP}, (BOB,), "For bob to approve."),  # not the guest who is in it
        (
            {"approvers": BOB, "channels": {GENERAL: {"approvers": [CAROL]}}},
            (CAROL,),
            "For carol to approve.",
        ),
        ({"self_approval": False}, (), "For anyone else on the team to approve."),
        ({"approvers": "UGONE"}, (), "ask the operator to check `APPROVERS`."),
    ],
)
async def test_exactly_those_who_may_answer_are_told(
    hub, chat, runner, subject, settings, told, line
):
    await hub.start(**settings)
    card = await card_for(chat, runner, subject)
    assert (card.notify, card.also_notify, copies(chat)) == (ALICE, told, [])
    assert card.text.endswith(line)


async def test_a_repositorys_approvers_narrow_who_is_told(hub, chat, runner):
    await hub.start(
        channels={GENERAL: {"repository": "api", "approvers": [BOB, CAROL]}},
        repositories={"api": {"path": str(hub.workspace), "approvers": [CAROL, GUEST]}},
    )
    assert (await card_for(chat, runner)).also_notify == (CAROL,)


@pytest.mark.parametrize(
    ("subject", "approvers"), [(TOUCH, f"{ALICE},{BOB}"), (Question("Which?"), BOB)]
)
async def test_nobody_else_hears_of_a_card_that_its_requester_may_answer(
    hub, chat, runner, subject, approvers
):
    await hub.start(approvers=approvers)
    card = await card_for(chat, runner, subject, DM)
    assert (card.also_notify, copies(chat)) == ((), [])
    assert "approve" not in card.text


async def test_a_group_is_called_whole_and_at_most_ten_are_called(hub, chat, runner):
    for number in range(40):
        chat.people[f"UOPS{number}"] = Person(f"UOPS{number}", f"op{number}", frozenset({"SOPS"}))
    await hub.start(approvers="SOPS")
    card = await card_for(chat, runner)
    assert card.also_notify == ("SOPS", *(f"UOPS{number}" for number in range(9)))
    await card_for(chat, runner, place=DM)
    assert len({post.place for post in chat.posts()} - {GENERAL, DM}) == 10


async def test_who_has_directed_the_turn_is_not_called_to_approve_it(hub, chat, runner):
    await hub.start(approvers=BOTH, self_approval=False)
    await chat.press(await card_for(chat, runner, Question("Which?", ("a",))), "a", by=BOB)
    await runner.last.ask(TOUCH)
    assert chat.last.also_notify == (CAROL,)


async def test_many_open_cards_call_the_approvers_once(hub, chat, runner):
    await hub.start(approvers=BOB)
    await card_for(chat, runner)
    for number in range(4):
        await runner.last.ask(command(f"touch {number}"))
    assert [card.also_notify for card in chat.posts()] == [(BOB,), (), (), (), ()]
    for card in chat.posts():
        await chat.press(card, "Allow", by=BOB)
    await runner.last.ask(command("ls"))
    assert chat.last.also_notify == (BOB,)


@pytest.mark.parametrize("place", [DM, RANDOM], ids=["a DM", "a private channel"])
async def test_a_card_that_no_approver_sees_goes_to_them(hub, chat, runner, place):
    chat.private_channels[RANDOM] = {ALICE}
    await hub.start(approvers=BOTH)
    card = await card_for(chat, runner, place=place)
    assert card.text.endswith("For bob or carol to approve, by DM.")
    bobs, carols = copies(chat)
    assert (bobs.notify, bobs.buttons, card.also_notify) == (BOB, ["Allow", "Deny"], ())
    assert "touch a" in bobs.text
    assert "alice" in bobs.text
    assert "personal" not in repr(bobs)
    assert place.channel not in repr(bobs)

    assert await chat.press(carols, "Allow", by=CAROL) == ""
    assert await chat.press(bobs, "Deny", by=BOB) == "This was answered already."
    assert [decision.allowed for decision in runner.last.decisions] == [True]
    for post in (card, bobs, carols):
        assert (post.footer, post.buttons) == ("Allowed by carol", [])


async def test_a_card_that_takes_a_detour_to_a_dm_goes_to_the_approvers(hub, chat, clock, runner):
    await hub.start(approvers=BOB)
    await chat.say("slow")
    chat.closed_places[GENERAL] = Detour.DM
    await runner.last.ask(TOUCH)
    await clock.advance(6)
    await hub.crash_and_restart()
    await runner.last.ask(TOUCH)
    await clock.advance(6)
    assert [copy.buttons for copy in copies(chat)] == [["Allow", "Deny"]]
    assert sum(text.endswith("For bob to approve, by DM.") for text in chat.texts(DM)) == 1


@pytest.mark.parametrize("seconds", [0, 20])
async def test_the_copy_follows_a_detour_whenever_that_is(hub, chat, clock, runner, seconds):
    await hub.start(approvers=BOB)
    await chat.say("slow")
    await clock.advance(5)
    chat.closed_places[GENERAL] = Detour.DM
    chat.faults.hang("send")
    await runner.last.ask(TOUCH)
    await clock.advance(seconds)
    await chat.faults.mend()
    await clock.advance(1.5)
    assert len(copies(chat)) == 1


async def test_many_cards_from_a_dm_reach_an_approver_three_at_a_time(hub, chat, clock, runner):
    await hub.start(approvers=BOB)
    await chat.say("slow", place=DM)
    for number in range(5):
        await runner.last.ask(command(f"touch {number}"))
    await clock.advance(20)
    assert chat.texts(DM)[-1].endswith("They get it when they have answered an earlier card.")
    for answered, expected in enumerate([3, 4, 5, 5, 5]):
        assert len(copies(chat)) == expected
        assert await chat.press(copies(chat)[answered], "Allow", by=BOB) == ""
        await clock.advance(6)
    assert len(runner.last.decisions) == 5


async def test_one_approver_who_sees_the_card_is_enough(hub, chat, runner):
    chat.private_channels[RANDOM] = {ALICE, CAROL}
    await hub.start(approvers=BOTH)
    card = await card_for(chat, runner, place=RANDOM)
    assert (card.also_notify, copies(chat)) == ((CAROL,), [])


async def test_a_member_whom_the_platform_does_not_list_is_known_from_before(
    hub, chat, runner, monkeypatch
):
    who_is = MemoryPlatform.who_is

    async def without_members(*arguments):
        return replace(await who_is(*arguments), members=())

    monkeypatch.setattr(MemoryPlatform, "who_is", without_members)
    await hub.start(approvers=GROUP)
    assert (await card_for(chat, runner)).also_notify == (GROUP,)
    await chat.say("hello", by=BOB, place=RANDOM)
    assert (await card_for(chat, runner, place=DM)).text.endswith("For bob to approve, by DM.")


@pytest.mark.parametrize("how", ["expiry", "withdrawal", "the requester's Deny"])
async def test_every_copy_is_posted_once_and_ends_as_the_card_does(hub, chat, clock, runner, how):
    await hub.start(approvers=BOTH)
    card = await card_for(chat, runner, place=DM)
    await hub.crash_and_restart()
    await runner.last.ask(TOUCH)
    sent = copies(chat)
    if how == "expiry":
        await clock.leap(4 * HOUR + 1)
    elif how == "withdrawal":
        await runner.last.finish()
    else:
        assert await chat.press(card, "Deny") == ""
    assert card.footer.startswith(("Denied", "Withdrawn"))
    assert [(post.footer, post.buttons) for post in sent] == [(card.footer, [])] * 2


async def test_with_a_wildcard_nobody_can_be_reached_from_a_dm(hub, chat, runner):
    await hub.start(self_approval=False)
    assert NOBODY_REACHED in (await card_for(chat, runner, place=DM)).text


async def test_a_dm_that_takes_no_post_neither_denies_the_card_nor_goes_elsewhere(
    hub, chat, runner
):
    chat.closed_places[chat.dm_of(BOB)] = Detour.DM
    await hub.start(approvers=BOTH)
    card = await card_for(chat, runner, place=DM)
    assert chat.texts(DM)[1:] == ["The card could not be sent to bob."]
    (carols,) = [post for post in chat.posts() if post.place != DM]
    assert await chat.press(carols, "Allow", by=CAROL) == ""
    assert card.footer == "Allowed by carol"


async def test_the_requester_hears_when_the_last_copy_is_lost(hub, chat, runner):
    chat.closed_places[chat.dm_of(BOB)] = Detour.DM
    await hub.start(approvers=BOB)
    card = await card_for(chat, runner, place=DM)
    assert (chat.last.notify, card.buttons) == (ALICE, ["Allow", "Deny"])
    assert NOBODY_REACHED in chat.last.text


@pytest.mark.parametrize("lost", ["a file", "some text"])
async def test_nobody_allows_a_copy_that_is_not_whole(hub, chat, runner, monkeypatch, lost):
    send = MemoryPlatform.send

    async def refusing(platform, place, post, key):
        if place == chat.dm_of(BOB) and (post.file or ("xxx" in post.text and not post.buttons)):
            raise Refused("not that")
        return await send(platform, place, post, key)

    monkeypatch.setattr(MemoryPlatform, "send", refusing)
    await hub.start(approvers=BOTH)
    subject = HUGE_EDIT if lost == "a file" else command("x" * 5000)
    card = await card_for(chat, runner, subject, DM)
    assert not any(post.buttons for post in chat.posts(chat.dm_of(BOB)))
    assert "Not all of this card has reached you" in await chat.press(card, "Allow", by=BOB)
    assert await chat.press(card, "Allow", by=CAROL) == ""


@pytest.mark.parametrize("place", [GENERAL, DM], ids=["the card", "a copy"])
async def test_a_cards_file_that_is_refused_comes_as_text(hub, chat, runner, place):
    chat.faults.spoil("send", Refused("no uploads here"), lambda post: post.file)
    await hub.start(approvers=BOB)
    card = await card_for(chat, runner, LONG_EDIT, place)
    read_in = chat.dm_of(BOB) if place == DM else place
    assert "END" in chat.texts(read_in)[-1]
    assert await chat.press(card, "Allow", by=BOB) == ""


@pytest.mark.parametrize("subject", [HUGE_EDIT, LONG_EDIT], ids=["too long", "refused as text"])
async def test_a_card_whose_file_is_lost_is_denied(hub, chat, runner, subject):
    chat.faults.spoil("send", Refused("not that"), lambda post: post.file or "END" in post.text)
    await hub.start()
    await chat.say("slow")
    await runner.last.ask(subject)
    assert chat.posts()[0].footer == "Denied: the chat service would not show this request whole."
    assert [decision.allowed for decision in runner.last.decisions] == [False]


async def test_nobody_allows_a_card_before_its_file_has_come(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    chat.faults.hang("send", skip=1)
    await runner.last.ask(LONG_EDIT)
    (card,) = chat.posts()
    assert "Not all of this card has reached you" in await chat.press(card, "Allow")
    await chat.faults.mend()
    assert await chat.press(card, "Allow") == ""


@pytest.mark.parametrize("fails", ["who_is", "person", "dm_with"])
async def test_approvers_are_found_after_a_look_up_has_failed_for_a_minute(
    hub, chat, clock, runner, fails
):
    await hub.start(approvers=BOB)
    await chat.say("slow", place=DM)
    chat.faults.fail(fails, ChatError("down"), times=ALWAYS)
    await runner.last.ask(TOUCH)
    await clock.advance(60)
    await chat.faults.mend()
    await clock.advance(60)
    assert len(copies(chat)) == 1
    assert chat.texts(DM)[1:] == [TOLD_LATE]


@pytest.mark.parametrize("fails", ["who_is", "person"])
async def test_the_requester_hears_when_the_search_is_given_up(hub, chat, clock, runner, fails):
    await hub.start(approvers=BOB)
    await chat.say("slow", place=DM)
    chat.faults.fail(fails, ChatError("down"), times=ALWAYS)
    await runner.last.ask(TOUCH)
    await clock.advance(600)
    (notice,) = chat.texts(DM)[1:]
    assert "**No approver was told:** the chat service would not say" in notice
    await chat.faults.mend()
    await clock.leap(2 * HOUR)
    assert [copy.buttons for copy in copies(chat)] == [["Allow", "Deny"]]


@pytest.mark.parametrize("slow", ["who_is", "person", "view_of", "dm_with"])
async def test_a_slow_look_up_does_not_hold_the_card_up(hub, chat, clock, runner, slow):
    chat.private_channels[RANDOM] = {ALICE}
    await hub.start(approvers=BOB)
    await chat.say("slow", place=RANDOM)
    await clock.advance(1)
    chat.faults.hang(slow)
    await runner.last.ask(TOUCH)
    await runner.last.ask(command("ls"))
    await clock.advance(2)
    assert len(chat.posts()) == 2
    assert chat.last.text.endswith("I am finding out who can answer it.")
    await chat.faults.mend()
    await clock.advance(10)
    assert len(copies(chat)) == 2
    assert chat.texts(RANDOM)[2:] == [TOLD_LATE]


async def test_a_refusal_names_who_may_answer(hub, chat, runner):
    await hub.start(approvers=BOTH)
    card = await card_for(chat, runner)
    assert await chat.press(card, "Allow") == "Only an approver can answer this. Ask bob or carol."


async def test_copies_and_reminders_are_pruned_with_their_turn(hub, chat, clock, runner):
    await hub.start(approvers=BOB)
    await card_for(chat, runner, place=DM)
    await clock.leap(3 * HOUR)
    await runner.last.finish()
    assert len(hub.sql("SELECT * FROM card_posts")) == 2
    await hub.stop()
    await clock.leap(400 * 24 * HOUR)
    await hub.start()
    await clock.leap(2 * HOUR)
    assert hub.sql("SELECT key FROM card_posts UNION SELECT key FROM outbox") == []
