"""A denial can carry a reason, and words answer a card only when they are meant for it."""

import pytest

from gateway.model.denials import reason_in
from gateway.model.own_tools import ATTACH_TOOL
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, OTHER_BOT, thread_of
from tests.hub.harness.clock import HOUR
from tests.hub.harness.runner import command
from tests.hub.harness.seams import File, Place, Question, ToolKind, ToolState

TOUCH = command("touch a")
COLOUR = Question("Which colour?", ("Red", "Blue"))


async def card_for(chat, runner, subject=TOUCH, place=GENERAL):
    await chat.say("slow", place=place)
    await runner.last.ask(subject)
    return [post for post in chat.posts() if post.place.channel == place.channel][-1]


def heard(runner):
    return [decision.text for decision in runner.runs[0].decisions]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("no, use staging", "use staging"),
        ("Deny: too risky", "too risky"),
        ("No. Use staging.", "Use staging."),
        ("nope - later", "later"),
        ("no\nuse staging", "use staging"),
        ("No", ""),
        ("no, staging is fine", "staging is fine"),
        ("no, go ahead with staging only", "go ahead with staging only"),
        ("no, don't do it", "don't do it"),
        ("no, I'm good", "I'm good"),
        ("no, thanks", "thanks"),
        ("deny: go ahead", "go ahead"),
        ("no, that's fine, go ahead", None),
        ("No no, it’s OK!", None),
        ("nope, looks good to me :+1:", None),
        ("no, no problem", None),
        ("No, please just do it.", None),
        ("no problem", None),
        ("no idea", None),
        ("no-op commits are fine", None),
        ("no.1 on the list", None),
        ("now, do this", None),
        ("deny rules are odd", None),
        ("I say no, really", None),
    ],
)
def test_what_plainly_starts_as_a_denial(text, reason):
    assert reason_in(text) == reason


@pytest.mark.parametrize("text", ["no, use staging", "!deny use staging"])
@pytest.mark.parametrize("by", [ALICE, BOB], ids=["the requester", "an approver"])
async def test_the_agent_and_the_card_get_the_reason(hub, chat, runner, text, by):
    await hub.start(approvers=BOB, session_scope="thread")
    card = await card_for(chat, runner)
    assert "!deny" in card.footer
    await chat.say(text, by=by, place=card.place, mention=False)
    said = f"Denied by {chat.people[by].name}: use staging"
    assert (card.footer, heard(runner)) == (said, [said])
    assert runner.last.decisions[0].has_reason
    await runner.last.finish()
    assert runner.texts() == ["slow"]


@pytest.mark.parametrize("text", ["no, use staging", "!deny use staging"])
async def test_an_approver_who_may_not_use_the_bot_denies_from_their_dm(hub, chat, runner, text):
    await hub.start(approvers=BOB, allowed_users=ALICE, allowed_channels=DM.channel)
    card = await card_for(chat, runner, place=DM)
    in_dm = {"by": BOB, "place": chat.dm_of(BOB), "direct": True, "mention": False}
    await chat.say("run something for me", **in_dm)
    await chat.say(text, **in_dm)
    assert card.footer == "Denied by bob: use staging"
    assert (await chat.ask("!deny", **in_dm)).startswith("No card is open here.")
    await runner.last.finish()
    assert runner.texts() == ["slow"]


@pytest.mark.parametrize("text", ["run this", "!status all", "no, run this"])
async def test_a_copy_gives_its_approver_no_other_use_of_the_bot(hub, chat, runner, text):
    await hub.start(approvers=BOB, allowed_users=ALICE)
    await chat.press(await card_for(chat, runner, place=DM), "Deny")
    reply = await chat.ask(text, by=BOB, place=chat.dm_of(BOB), direct=True)
    assert reply.startswith("You are not allowed to use this bot.")


async def test_someone_elses_copy_is_not_open_in_ones_own_dm(hub, chat, runner):
    await hub.start(approvers=BOB)
    await card_for(chat, runner, place=DM)
    chat.channels.append(chat.dm_of(CAROL))
    reply = await chat.ask("!deny", by=CAROL, place=chat.dm_of(CAROL), direct=True)
    assert reply.startswith("No card is open here.")


async def test_an_approvers_own_conversation_does_not_answer_a_copy(hub, chat, runner):
    await hub.start(approvers=BOB)
    await card_for(chat, runner, Question("Paint it all.", is_plan=True), DM)
    in_dm = {"by": BOB, "place": chat.dm_of(BOB), "direct": True}
    await chat.say("explain a.py", **in_dm)
    await chat.say("no, the other file", **in_dm)
    assert (heard(runner), runner.texts()[1:]) == ([], ["explain a.py", "no, the other file"])


@pytest.mark.parametrize("answer_comes", ["before the copy", "after it", "not yet"])
async def test_an_approvers_reply_to_their_own_answer_stays_private(
    hub, chat, runner, answer_comes
):
    await hub.start(approvers=BOB)
    in_dm = {"by": BOB, "place": chat.dm_of(BOB), "direct": True}
    chat.channels.append(chat.dm_of(BOB))
    await chat.say("slow, draft my review", **in_dm)
    bobs_run = runner.last
    if answer_comes == "before the copy":
        await bobs_run.finish()
    card = await card_for(chat, runner, place=DM)
    if answer_comes == "after it":
        await bobs_run.finish()
    await chat.say("no, be harsher on alice", **in_dm)
    assert card.buttons == ["Allow", "Deny"]
    await chat.say("!deny use staging", **in_dm)
    assert card.footer == "Denied by bob: use staging"


async def test_an_old_conversation_of_an_approvers_is_no_reason_to_doubt(hub, chat, clock, runner):
    await hub.start(approvers=BOB)
    in_dm = {"by": BOB, "place": chat.dm_of(BOB), "direct": True}
    chat.channels.append(chat.dm_of(BOB))
    await chat.say("hello", **in_dm)
    await clock.leap(HOUR)
    card = await card_for(chat, runner, place=DM)
    await chat.say("no, use staging", **in_dm)
    assert card.footer == "Denied by bob: use staging"


@pytest.mark.parametrize(("asks", "replies"), [(ALICE, BOB), (BOB, ALICE)])
async def test_no_to_a_colleagues_question_denies_nothing(hub, chat, runner, asks, replies):
    await hub.start(approvers=BOB, session_scope="thread")
    card = await card_for(chat, runner)
    under_card = {"place": card.place, "mention": False}
    await chat.say("@you is it risky?", by=asks, addresses_other=True, **under_card)
    await chat.say("no, it only touches staging", by=replies, **under_card)
    assert heard(runner) == []
    await chat.say("no, use staging", by=replies, place=card.place)
    assert card.footer.endswith(": use staging")


async def test_in_a_channel_a_denial_takes_a_mention(hub, chat, runner):
    await hub.start()
    await card_for(chat, runner)
    await chat.say("lunch?", by=BOB, mention=False)
    await chat.say("no, I have eaten", mention=False)
    assert heard(runner) == []


@pytest.mark.parametrize("text", ["no, use staging", "!deny use staging"])
async def test_a_reply_to_one_of_several_copies_denies_that_one(hub, chat, runner, text):
    await hub.start(approvers=BOB)
    await card_for(chat, runner, place=DM)
    await runner.last.ask(command("touch b"))
    first, second = chat.posts(chat.dm_of(BOB))
    await chat.say(text, by=BOB, place=second.place, direct=True, replies_to=second.id)
    assert (first.buttons, second.footer) == (["Allow", "Deny"], "Denied by bob: use staging")
    assert chat.posts(second.place) == [first, second]  # the card itself is the answer


@pytest.mark.parametrize("text", ["yes", "OK, go ahead!", "no, that's fine"])
@pytest.mark.parametrize("place", [GENERAL, DM], ids=["the card", "a copy"])
@pytest.mark.parametrize("subject", [TOUCH, Question("Paint it.", is_plan=True)])
async def test_consent_in_words_is_told_to_press_allow(hub, chat, runner, subject, place, text):
    await hub.start(approvers=BOB, allowed_users=ALICE, session_scope="thread")
    card = await card_for(chat, runner, subject, place)
    where = {"place": chat.dm_of(BOB), "direct": True} if place == DM else {"place": card.place}
    assert "Press `Allow`" in await chat.ask(text, by=BOB, **where)
    assert (heard(runner), runner.texts()) == ([], ["slow"])


@pytest.mark.parametrize(
    ("text", "counts"),
    [("sure, at noon", False), ("ok", False), ("haha", False), ("Green", True), ("yes", True)],
)
async def test_the_askers_reply_to_a_colleague_is_no_answer(hub, chat, runner, text, counts):
    await hub.start(session_scope="thread")
    card = await card_for(chat, runner, Question("Paint it?", ("Yes", "Later")))
    await chat.say("lunch?", by=CAROL, place=card.place, mention=False)
    await chat.say(text, place=card.place, mention=False)
    assert heard(runner) == ([text] if counts else [])


async def test_someone_who_may_not_deny_is_told_who_may(hub, chat, runner):
    await hub.start(approvers=BOB, session_scope="thread")
    card = await card_for(chat, runner)
    await chat.say("no, I have eaten", by=CAROL, place=card.place, mention=False)
    refusal = await chat.ask("!deny", by=CAROL, place=card.place)
    assert (refusal, heard(runner)) == ("Only an approver can answer this. Ask bob.", [])
    await runner.last.finish()
    assert runner.texts() == ["slow"]


@pytest.mark.parametrize("text", ["no, use staging", "!deny use staging"])
async def test_with_two_cards_open_it_does_not_guess(hub, chat, runner, text):
    await hub.start()
    first = await card_for(chat, runner)
    await runner.last.ask(COLOUR)
    assert (await chat.ask(text)).startswith("**Nothing was denied:** 2 cards are open here")
    assert heard(runner) == []
    await chat.say(text, place=Place("chat", GENERAL.channel, first.id), mention=False)
    assert heard(runner) == ["Denied by alice: use staging"]


async def test_no_is_an_answer_to_a_question_and_the_command_denies_it(hub, chat, runner):
    await hub.start()
    await card_for(chat, runner, COLOUR)
    await chat.say("no, green")
    await runner.last.ask(Question("And the door?"))
    await chat.say("!deny ask bob")
    assert [decision.allowed for decision in runner.last.decisions] == [True, False]
    assert heard(runner) == ["no, green", "Denied by alice: ask bob"]


async def test_a_secret_in_a_reason_is_not_shown(hub, chat, runner):
    await hub.start(openai_api_key="a-configured-key")
    card = await card_for(chat, runner)
    await chat.say("no, use a-configured-key")
    assert card.footer == "Denied by alice: use [secret]"


@pytest.mark.parametrize(("text", "may_approve"), [("no", True), ("no, touch b", False)])
async def test_a_reason_directs_the_turn(hub, chat, runner, text, may_approve):
    await hub.start(self_approval=False)
    await card_for(chat, runner)
    await chat.say(text, by=BOB)
    await runner.last.ask(command("touch b"))
    assert (await chat.press(chat.last, "Allow", by=BOB) == "") is may_approve


async def test_a_reason_ends_the_grants_of_whoever_gave_it(hub, chat, runner):
    await hub.start(self_approval=False)
    await chat.say("slow")
    await runner.last.ask(command("ls"), grant="Bash(ls)")
    await chat.press(chat.last, "Allow for this conversation", by=BOB)
    await runner.last.finish()
    await card_for(chat, runner)
    assert runner.last.spec.grants == ("Bash(ls)",)
    await chat.say("no, list the files", by=BOB)
    (told,) = runner.last.spec.answers
    assert (runner.last.spec.grants, told.decision.text) == ((), "Denied by bob: list the files")


async def test_the_next_turn_is_told_why_an_answers_files_were_denied(hub, chat, runner):
    await hub.start()
    attach = ToolState(id="attach", name=ATTACH_TOOL, kind=ToolKind.READ, paths=("run.log",))
    await card_for(chat, runner, attach)
    await chat.say("no, only its last line")
    await runner.last.finish()
    await chat.say("go on")
    (told,) = runner.last.spec.answers
    assert told.question.text == "May I attach run.log?"
    assert told.decision.text == "Denied by alice: only its last line"


async def test_under_an_alert_only_the_askers_reply_is_the_answer(hub, chat, runner):
    await hub.start()
    thread = thread_of(await chat.say("FIRING", by=OTHER_BOT, mention=False))
    await card_for(chat, runner, COLOUR, thread)
    await chat.say("lunch?", by=BOB, place=thread, mention=False)
    await chat.say("@bob yes", place=thread, mention=False, addresses_other=True)
    await chat.say("Green", place=thread, mention=False)
    await runner.last.finish()
    assert (heard(runner), runner.texts()) == (["Green"], ["slow"])


@pytest.mark.parametrize(
    ("seconds", "text", "counts"),
    [(60, "Green", True), (HOUR, "lunch?", False), (HOUR, "red", True)],
)
async def test_in_a_channel_the_asker_needs_no_mention_for_a_while(
    hub, chat, clock, runner, seconds, text, counts
):
    await hub.start()
    await card_for(chat, runner, COLOUR)
    await clock.leap(seconds)
    await chat.say(text, mention=False)
    assert heard(runner) == ([text] if counts else [])


async def test_the_files_of_an_answer_follow_it(hub, chat, runner):
    await hub.start()
    card = await card_for(chat, runner, COLOUR)
    notice = await chat.ask("Like this", files=[File("a.png", b"a")])
    assert notice == "The agent has your words. It gets the files next, when this turn ends."
    assert card.footer == "alice answered: Like this"
    assert "Files came with this answer" in heard(runner)[0]
    await runner.last.finish()
    assert [file.name for file in runner.last.spec.files] == ["a.png"]
