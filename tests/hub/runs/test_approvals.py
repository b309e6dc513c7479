"""Nothing runs that the team did not allow, and no approval counts twice."""

import pytest

from gateway.hub.runs.asking.approval_card import HOW_TO_DENY
from tests.hub.harness.chat import ALICE, BOB, CAROL, OTHER_BOT, RANDOM, thread_of
from tests.hub.harness.clock import HOUR
from tests.hub.harness.runner import command
from tests.hub.harness.seams import (
    Decision,
    File,
    PermissionOption,
    Question,
    ToolKind,
    ToolState,
)

ALLOW, DENY = PermissionOption.ALLOW, PermissionOption.DENY
ALWAYS_ALLOW = "Allow for this conversation"
BY_ALICE, BY_BOB = f"alice ({ALICE})", f"bob ({BOB})"
WITHDRAWN = "Withdrawn: the agent no longer asks for this. Nothing was run."
NOT_AN_APPROVER = "Only an approver can answer this. Ask {}."
NOT_YOURSELF = (
    "Someone else has to approve this: you asked for it, and SELF_APPROVAL is off. "
    "Ask anyone else on the team."
)
TOUCH = command("touch a")
COLOUR = Question("Which colour?", ("Red", "Blue"))
PLAN = Question("Paint it all.", is_plan=True)


async def card_for(chat, runner, subject, **details):
    await chat.say("slow", **details)
    await runner.last.ask(subject)
    return chat.last


def cards(chat):
    return [post for post in chat.posts() if post.text.startswith("**May the agent")]


def asking_to_touch(hub, requester="alice"):
    where = f"For {requester}, in `{hub.workspace.name}`"
    return f"**May the agent run `touch a`?** {where}\n\n```sh\ntouch a\n```"


async def test_allow_runs_the_call_once_and_the_card_says_who_allowed_it(hub, chat, agent):
    agent.wants = [TOUCH]
    await hub.start()
    await chat.say("do it")
    (card,) = chat.posts()
    assert (card.text, card.notify, card.reply_to) == (asking_to_touch(hub), ALICE, "")
    assert (card.buttons, agent.ran) == (["Allow", ALWAYS_ALLOW, "Deny"], [])
    assert await chat.press(card, "Allow", by=BOB) == ""
    assert (card.footer, card.buttons, agent.ran) == ("Allowed by bob", [], ["touch a"])
    assert chat.texts() == [asking_to_touch(hub), "Done: do it"]
    assert hub.sql("SELECT verdict, decided_by FROM tool_calls") == [("allowed", BY_BOB)]
    assert await chat.ask("again") == asking_to_touch(hub)


async def test_deny_tells_the_agent_who_denied_and_the_first_answer_wins(hub, chat, agent):
    agent.wants = [TOUCH]
    await hub.start()
    await chat.say("do it")
    card = chat.last
    assert await chat.press(card, "Deny", by=BOB) == ""
    assert await chat.press(card, "Allow") == "This was answered already."
    assert agent.decisions == [Decision(DENY, "Denied by bob", BY_BOB)]
    assert (card.footer, card.buttons) == ("Denied by bob", [])
    assert hub.sql("SELECT verdict, decided_by FROM tool_calls") == [("denied", BY_BOB)]


async def test_allowing_for_the_conversation_lasts_until_new(hub, chat, agent):
    agent.wants = [TOUCH]
    await hub.start()
    await chat.say("one")
    card = chat.last
    await chat.press(card, ALWAYS_ALLOW)
    assert card.footer == "Allowed for this conversation by alice"
    await hub.restart()
    assert await chat.ask("two") == "Done: two"
    assert agent.ran == ["touch a", "touch a"]
    assert await chat.ask("elsewhere", place=RANDOM) == asking_to_touch(hub)
    await chat.say("!new")
    assert await chat.ask("three") == asking_to_touch(hub)


async def test_ones_own_grant_is_no_way_round_self_approval(hub, chat, agent):
    agent.wants = [TOUCH]
    await hub.start(self_approval=False)
    await chat.say("one")
    await chat.press(chat.last, ALWAYS_ALLOW, by=BOB)
    assert await chat.ask("two") == "Done: two"
    assert (await chat.ask("three", by=BOB)).startswith(asking_to_touch(hub, "bob"))


async def test_self_approval_can_be_switched_off_and_cards_expire(hub, chat, clock, agent):
    agent.wants = [TOUCH]
    await hub.start(self_approval=False)
    await chat.say("do it")
    card = chat.last
    assert await chat.press(card, "Allow") == NOT_YOURSELF
    await clock.leap(4 * HOUR - 1)
    assert agent.decisions == []
    await clock.advance(2)
    why = "nobody answered within 4 h"
    assert (card.footer, card.buttons) == (f"Denied: {why}.", [])
    assert (agent.decisions, agent.ran) == ([Decision(DENY, why, "timeout")], [])
    assert chat.texts()[2:] == ["Done: do it"]  # after the card and its reminder
    assert await chat.press(card, "Allow", by=BOB) == "This was answered already."


async def test_only_approvers_answer_and_a_channel_may_have_its_own(hub, chat, runner):
    await hub.start(approvers=BOB, admins=ALICE, channels={RANDOM: {"approvers": [CAROL]}})
    card = await card_for(chat, runner, TOUCH)
    assert await chat.press(card, "Allow") == NOT_AN_APPROVER.format("bob")
    assert await chat.press(card, "Deny", by=CAROL) == NOT_AN_APPROVER.format("bob")
    assert await chat.press(card, "Allow", by=BOB) == ""
    card = await card_for(chat, runner, TOUCH, place=RANDOM)
    assert await chat.press(card, "Allow", by=BOB) == NOT_AN_APPROVER.format("carol")
    assert await chat.press(card, "Allow", by=CAROL) == ""


async def test_a_card_offers_the_conversation_only_with_what_that_covers(hub, chat, runner):
    await hub.start()
    bare = await card_for(chat, runner, TOUCH)
    await runner.last.ask(command("ls"), grant="Bash(ls)")
    assert (bare.footer, bare.buttons) == (HOW_TO_DENY, ["Allow", "Deny"])
    assert chat.last.footer == f"“Allow for this conversation” covers: Bash(ls) · {HOW_TO_DENY}"


async def test_cards_that_are_open_together_are_answered_apart(hub, chat, runner):
    await hub.start()
    first = await card_for(chat, runner, TOUCH)
    await runner.last.ask(command("touch b"))
    await chat.press(chat.last, "Allow")
    assert [request.subject for request in runner.last.progress.requests] == [TOUCH]
    assert (first.buttons, len(cards(chat))) == (["Allow", "Deny"], 2)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (
            command("ls", directory="/repo/src", by_subagent="Find the cause"),
            "**May the agent run `ls`?** For alice, in `/repo/src`\n\n"
            "Asked by its sub-agent `Find the cause`\n\n```sh\nls\n```",
        ),
        (
            ToolState(id="1", name="Edit", kind=ToolKind.EDIT, paths=("a", "b"), detail="+new"),
            "**May the agent change 2 files?** For alice, in `/repo`\n\n"
            "`a`, `b`\n\n```diff\n+new\n```",
        ),
        (
            ToolState(id="1", name="deploy", detail='{"to": "staging"}'),
            "**May the agent use `deploy`?** For alice, in `/repo`\n\n```\nto: staging\n```",
        ),
    ],
    ids=["command", "edit", "other"],
)
async def test_a_card_shows_exactly_what_is_asked(hub, chat, runner, call, text):
    await hub.start()
    assert (await card_for(chat, runner, call)).text == text


async def test_a_long_diff_is_attached_whole_and_the_card_still_closes(hub, chat, runner):
    await hub.start()
    diff = "+" * 3001
    await card_for(chat, runner, ToolState(id="1", name="Edit", kind=ToolKind.EDIT, detail=diff))
    card, attachment = chat.posts()
    assert card.text == (
        f"**May the agent change files?** For alice, in `/repo`\n\n```diff\n{diff[:3000]}\n```\n\n"
        "That is only the start: all of it is in `change.diff`."
    )
    assert attachment.file == File("change.diff", diff.encode(), "text/plain")
    await chat.press(card, "Allow")
    assert (card.footer, card.buttons) == ("Allowed by alice", [])


@pytest.mark.parametrize("how", ["the agent drops it", "the turn ends", "the turn is stopped"])
async def test_a_card_that_nothing_waits_for_is_withdrawn(hub, chat, clock, runner, how):
    await hub.start()
    card = await card_for(chat, runner, TOUCH)
    if how == "the agent drops it":
        await runner.last.show(requests=())
    elif how == "the turn ends":
        await runner.last.finish()
    else:
        await chat.say("!stop")
    assert await chat.press(card, "Allow") == "This request was withdrawn."
    await clock.leap(5 * HOUR)
    stopped = "Withdrawn: the turn was stopped. Nothing was run."
    footer = stopped if how == "the turn is stopped" else WITHDRAWN
    assert (card.footer, card.buttons, runner.last.decisions) == (footer, [], [])


async def test_a_question_is_answered_with_a_button(hub, chat, runner):
    await hub.start()
    card = await card_for(chat, runner, COLOUR)
    assert card.text == "**The agent asks alice**\n\nWhich colour?\n"
    assert (card.footer, card.buttons) == ("Or reply in your own words.", ["Red", "Blue", "Deny"])
    await chat.press(card, "Blue")
    assert runner.last.decisions == [Decision(ALLOW, "Blue", BY_ALICE)]
    assert (card.footer, card.buttons) == ("alice answered: Blue", [])


async def test_a_choice_too_long_for_its_button_is_listed_and_heard_whole(hub, chat, runner):
    await hub.start()
    long = "x" * 71
    card = await card_for(chat, runner, Question("Which?", (long, "y")))
    assert card.text == f"**The agent asks alice**\n\nWhich?\n\n- {long}\n- y"
    await chat.press(card, "x" * 69 + "…")
    assert runner.last.decisions == [Decision(ALLOW, long, BY_ALICE)]


async def test_words_answer_the_oldest_open_question_and_start_no_turn(hub, chat, runner):
    await hub.start()
    first = await card_for(chat, runner, COLOUR)
    await runner.last.ask(Question("And the door?"))
    second = chat.last
    await chat.say(f"Ask <@{BOB}>")
    assert (first.footer, second.buttons) == ("alice answered: Ask @bob", ["Deny"])
    await chat.say("Darker")
    await runner.last.finish()
    assert [decision.text for decision in runner.last.decisions] == ["Ask @bob", "Darker"]
    assert chat.texts()[2:] == ["Done: slow"]


async def test_the_requester_may_always_answer_a_question(hub, chat, runner):
    await hub.start(approvers=BOB, self_approval=False)
    card = await card_for(chat, runner, COLOUR)
    assert await chat.press(card, "Red", by=CAROL) == "Only alice or an approver can answer this."
    await chat.say("Green")
    assert runner.last.decisions == [Decision(ALLOW, "Green", BY_ALICE)]


async def test_in_a_thread_an_approver_answers_and_anyone_else_makes_a_request(hub, chat, runner):
    await hub.start(session_scope="thread", approvers=BOB)
    card = await card_for(chat, runner, COLOUR)
    await chat.say("Pink", by=CAROL, place=card.place)
    await chat.say("Green", by=BOB, place=card.place)
    assert runner.last.decisions == [Decision(ALLOW, "Green", BY_BOB)]
    await runner.last.finish()
    assert chat.texts()[1:] == ["Done: slow", "Done: Pink"]


async def test_what_is_not_an_answer(hub, chat, runner):
    await hub.start(allowed_users=f"{ALICE},{BOB}")
    thread = thread_of(await chat.say("a topic", mention=False))
    request = await chat.say("slow")
    earlier = chat.write("written before the question")
    asking = runner.last
    await asking.ask(COLOUR)
    await chat.deliver(earlier)
    await chat.edit(request, "slow, edited")
    await chat.say("side talk", by=BOB, mention=False)
    await chat.say("of a bot", by=OTHER_BOT)
    await chat.say("of a stranger", by=CAROL)
    await chat.say("of a colleague, outside a thread", by=BOB)
    await chat.say("in another thread", place=thread)
    await chat.say("", files=[File("a.txt", b"a")])
    await chat.say("!help")
    assert asking.decisions == []
    await asking.finish()
    assert runner.texts()[1:] == [
        "written before the question",
        "of a colleague, outside a thread",
        "in another thread",
        "",
    ]


async def test_words_never_answer_a_call(hub, chat, runner):
    await hub.start()
    await card_for(chat, runner, TOUCH)
    await chat.say("yes")
    assert runner.last.decisions == []
    await runner.last.finish()
    assert runner.texts() == ["slow"]


async def test_words_that_come_second_to_a_button_are_a_request(hub, chat, runner):
    await hub.start()
    card = await card_for(chat, runner, COLOUR)
    chat.faults.hang("readable", times=1)
    await chat.say("Green")
    await chat.press(card, "Red")
    await chat.faults.mend()
    assert [decision.text for decision in runner.last.decisions] == ["Red"]
    await runner.last.finish()
    assert runner.texts() == ["slow", "Green"]


async def test_a_full_queue_does_not_stop_an_answer(hub, chat, runner):
    await hub.start(max_queued_per_user=1)
    await chat.say("slow")
    await chat.say("waiting")
    await runner.last.ask(COLOUR)
    await chat.say("Green")
    assert runner.last.decisions == [Decision(ALLOW, "Green", BY_ALICE)]


async def test_words_that_may_not_answer_are_held_to_the_queue_limit(hub, chat, runner):
    await hub.start(session_scope="thread", approvers=ALICE, max_queued_per_user=1)
    card = await card_for(chat, runner, COLOUR)
    await chat.say("one", by=BOB, place=card.place)
    await chat.say("two", by=BOB, place=card.place)
    assert "MAX_QUEUED_PER_USER" in chat.last.text
    await runner.last.finish()
    assert runner.texts() == ["slow", "one"]


async def test_a_secret_in_an_answer_is_not_shown_on_the_card(hub, chat, runner):
    await hub.start(openai_api_key="a-configured-key")
    card = await card_for(chat, runner, Question("Which key?"))
    await chat.say("Use a-configured-key")
    assert card.footer == "alice answered: Use [secret]"


async def test_a_plan_needs_an_approver_and_words_send_it_back(hub, chat, runner):
    await hub.start(session_scope="thread", self_approval=False)
    card = await card_for(chat, runner, PLAN)
    assert card.text.startswith("**The agent has a plan for alice's request**\n\n**Allow** lets")
    assert "Paint it all." in card.text
    assert (card.footer, card.buttons) == ("Or reply with what to change.", ["Allow", "Deny"])
    assert await chat.press(card, "Allow") == NOT_YOURSELF
    await chat.say("Only the door", by=BOB, place=card.place)
    await runner.last.ask(Question("Paint the door.", is_plan=True))
    await chat.press(chat.last, "Allow", by=CAROL)
    assert runner.last.decisions == [
        Decision(DENY, "Only the door", BY_BOB),
        Decision(ALLOW, "", f"carol ({CAROL})"),
    ]


async def test_a_card_outlives_a_crash_if_the_same_call_is_asked_again(hub, chat, agent):
    agent.wants = [TOUCH]
    await hub.start()
    await chat.say("do it")
    await hub.crash_and_restart()
    (card,) = chat.posts()
    await chat.press(card, "Allow")
    assert (agent.ran, chat.texts()[1:]) == (["touch a"], ["Done: do it"])


async def test_an_old_card_never_approves_another_call(hub, chat, agent):
    agent.wants = [TOUCH]
    await hub.start()
    await chat.say("do it")
    agent.wants = [command("touch b")]
    await hub.crash_and_restart()
    old, new = chat.posts()
    assert (old.footer, old.buttons) == (WITHDRAWN, [])
    for _ in range(2):
        assert await chat.press(old, "Allow") == "This request was withdrawn."
    assert (new.buttons, agent.ran) == (["Allow", ALWAYS_ALLOW, "Deny"], [])
    await chat.press(new, "Allow")
    assert (agent.ran, chat.last.text) == (["touch b"], "Done: do it")


async def test_an_approval_that_was_used_does_not_run_the_call_again(hub, chat, agent):
    agent.wants, agent.calls_hang = [TOUCH], True
    await hub.start()
    await chat.say("do it")
    await chat.press(chat.last, "Allow")
    await hub.crash_and_restart()
    await chat.press(chat.last, "Continue")
    assert agent.ran == ["touch a"]
    assert [card.buttons for card in cards(chat)] == [[], ["Allow", ALWAYS_ALLOW, "Deny"]]


async def test_an_answer_given_before_the_agent_asks_again_is_kept(hub, chat, runner):
    await hub.start()
    card = await card_for(chat, runner, TOUCH)
    await hub.crash_and_restart()
    assert await chat.press(card, "Allow") == ""
    await runner.last.ask(TOUCH)
    assert (runner.last.decisions, cards(chat)) == ([Decision(ALLOW, "", BY_ALICE)], [card])


@pytest.mark.parametrize(("label", "footer"), [("Allow", WITHDRAWN), ("Deny", "Denied by alice")])
async def test_an_answer_that_no_agent_heard_leaves_a_true_card(hub, chat, runner, label, footer):
    await hub.start()
    card = await card_for(chat, runner, TOUCH)
    await hub.crash_and_restart()
    await chat.press(card, label)
    await runner.last.finish()
    assert card.footer == footer


async def test_a_run_that_outlives_the_hub_keeps_its_card_and_its_deadline(
    hub, chat, clock, runner
):
    runner.survives_restart = True
    await hub.start(approval_timeout_seconds=600)
    card = await card_for(chat, runner, TOUCH)
    await hub.crash()
    await clock.leap(590)
    await hub.start()
    assert (cards(chat), runner.last.decisions) == ([card], [])
    await clock.advance(11)
    assert runner.last.decisions == [Decision(DENY, "nobody answered within 10 min", "timeout")]


async def test_a_decision_that_a_crash_kept_from_the_run_reaches_it_later(hub, chat, runner):
    runner.survives_restart, runner.hears_answers = True, False
    await hub.start()
    card = await card_for(chat, runner, TOUCH)
    await chat.press(card, "Allow")
    runner.hears_answers = True
    await hub.crash_and_restart()
    assert (runner.last.decisions, cards(chat)) == ([Decision(ALLOW, "", BY_ALICE)], [card])
