"""Without SELF_APPROVAL, whoever tells a turn's agent what to do counts as its requester."""

import pytest

from tests.hub.harness.chat import BOB, CAROL
from tests.hub.harness.runner import command
from tests.hub.harness.seams import Question

NOT_YOURSELF = (
    "Someone else has to approve this: you told the agent what to do, and SELF_APPROVAL is off. "
    "Ask anyone else on the team."
)
TOUCH = command("touch a")
WHAT_NEXT = Question("What next?", ("Touch a", "Nothing"))
PLAN = Question("Do nothing.", is_plan=True)


async def in_words(chat, card):
    await chat.say("Touch a", by=BOB, place=card.place)


async def by_choice(chat, card):
    await chat.press(card, "Touch a", by=BOB)


@pytest.mark.parametrize(
    ("subject", "direct"), [(WHAT_NEXT, in_words), (WHAT_NEXT, by_choice), (PLAN, in_words)]
)
async def test_who_directs_a_turn_cannot_approve_it(hub, chat, runner, subject, direct):
    runner.survives_restart = True
    await hub.start(session_scope="thread", self_approval=False)
    await chat.say("slow")
    await runner.last.ask(subject)
    await direct(chat, chat.last)
    await hub.crash_and_restart()

    await runner.last.ask(WHAT_NEXT)
    assert await chat.press(chat.last, "Touch a", by=BOB) == ""
    await runner.last.ask(TOUCH)
    assert await chat.press(chat.last, "Allow", by=BOB) == NOT_YOURSELF
    assert await chat.press(chat.last, "Allow", by=CAROL) == ""
    assert len(runner.runs) == 1


async def test_allowing_or_denying_is_not_directing(hub, chat, runner):
    await hub.start(self_approval=False)
    await chat.say("slow")
    for subject, label in [(PLAN, "Deny"), (PLAN, "Allow"), (WHAT_NEXT, "Deny"), (TOUCH, "Allow")]:
        await runner.last.ask(subject)
        assert await chat.press(chat.last, label, by=BOB) == ""


@pytest.mark.parametrize(("self_approval", "ran"), [(False, []), (True, ["touch a"])])
async def test_a_directors_own_grant_stops_covering_the_turn(hub, chat, agent, self_approval, ran):
    await hub.start(session_scope="thread", self_approval=self_approval)
    agent.wants = [TOUCH]
    await chat.say("one")
    thread = chat.last.place
    await chat.press(chat.last, "Allow for this conversation", by=BOB)

    agent.wants, agent.ran = [WHAT_NEXT, TOUCH], []
    await chat.say("two", place=thread)
    await in_words(chat, chat.last)
    assert agent.decisions[1].text == "Touch a"
    assert agent.ran == ran
    if not self_approval:
        assert await chat.press(chat.last, "Allow", by=BOB) == NOT_YOURSELF
        await chat.press(chat.last, "Allow", by=CAROL)

    agent.wants = [TOUCH]
    assert await chat.ask("three", place=thread) == "Done: three"
    assert chat.texts().count("Done: two") == 1


async def test_when_the_only_approver_has_directed_the_turn_it_says_so(hub, chat, runner):
    await hub.start(approvers=BOB, self_approval=False)
    await chat.say("slow")
    await runner.last.ask(TOUCH)
    assert chat.last.footer.endswith("you can allow nothing more in this turn.")
    await chat.say("no, touch b", by=BOB)
    await runner.last.ask(command("touch b"))
    card = chat.last
    assert "its approvers have told the agent what to do" in card.text
    refusal = await chat.press(card, "Allow", by=BOB)
    assert refusal.endswith("Nobody else can, so alice has to stop this turn and ask again.")
