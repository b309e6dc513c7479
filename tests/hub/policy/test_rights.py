"""Who is served, and where. Rights over cards and buttons are tested with those."""

from dataclasses import replace

import pytest

from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL, GROUP, GUEST, RANDOM, thread_of
from tests.hub.harness.runner import command


def refusal(user):
    return (
        "You are not allowed to use this bot. To get access, ask its operator to add "
        f"`{user}` to `ALLOWED_USERS`."
    )


@pytest.mark.parametrize(
    ("allowed", "user", "served"),
    [
        (ALICE, ALICE, True),
        (ALICE, BOB, False),
        (GROUP, BOB, True),
        (GROUP, ALICE, False),
        ("*", ALICE, True),
        ("*", GUEST, False),
        (GROUP, GUEST, False),
        (f"*,{GUEST}", GUEST, True),
        ("*", "UUNKNOWN", False),
        ("UUNKNOWN", "UUNKNOWN", True),
    ],
)
async def test_members_are_named_by_id_group_or_star_and_outsiders_by_id_alone(
    hub, chat, runner, allowed, user, served
):
    await hub.start(allowed_users=allowed)
    assert await chat.ask("hello", by=user) == ("Done: hello" if served else refusal(user))
    assert len(runner.runs) == served


async def test_someone_of_another_server_counts_by_a_role_but_never_by_star(hub, chat, runner):
    chat.people[BOB] = replace(chat.people[BOB], of_other_server=True)
    await hub.start()
    assert await chat.ask("hello", by=BOB) == refusal(BOB)
    await hub.restart(allowed_users=GROUP, approvers="*")
    await chat.say("slow", by=BOB)
    await runner.last.ask(command("touch a"))
    assert (await chat.press(chat.last, "Allow", by=BOB)).startswith("Only an approver")


async def test_each_person_is_told_once_and_gets_no_reaction(hub, chat, clock):
    await hub.start(allowed_users=BOB)
    await chat.say("first try")
    await hub.restart()
    await chat.say("second try", place=DM)
    await chat.say("!status")
    await chat.say("!help", by=GUEST)
    await clock.advance(5)
    assert chat.texts() == [refusal(ALICE), refusal(GUEST)]
    assert (chat.reactions, chat.statuses()) == ([], [])


async def test_someone_who_only_joins_a_thread_is_not_told(hub, chat):
    await hub.start(allowed_users=ALICE, session_scope="thread")
    thread = thread_of(await chat.say("hello"))
    await chat.say("nice work", by=BOB, place=thread, mention=False)
    assert chat.texts() == ["Done: hello"]
    assert await chat.ask("and me?", by=BOB, place=thread) == refusal(BOB)


async def test_a_refusal_does_not_wait_for_the_queue(hub, chat):
    await hub.start(allowed_users=ALICE)
    await chat.say("slow")
    assert await chat.ask("hello", by=BOB) == refusal(BOB)


async def test_a_strangers_command_changes_nothing(hub, chat, runner):
    await hub.start(allowed_users=ALICE)
    await chat.say("one")
    for text in ("!new", "!model big-1"):
        await chat.say(text, by=BOB)
    await chat.say("two")
    assert (runner.last.spec.model, runner.last.session.id) == ("", "session-1")


async def test_a_channel_that_is_not_allowed_hears_nothing(hub, chat):
    await hub.start(allowed_channels=GENERAL.channel)
    await chat.say("elsewhere", place=RANDOM)
    await chat.say("directly", place=DM)
    await chat.say("hello")
    assert chat.texts() == ["Done: hello"]
    assert hub.sql("SELECT count(*) FROM turns") == [(1,)]


async def test_rights_are_checked_again_when_queued_work_starts(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await chat.say("waiting", by=BOB)
    await hub.restart(allowed_users=ALICE)
    await runner.last.finish()
    assert (chat.texts(), runner.texts()) == (["Done: slow", refusal(BOB)], ["slow", "slow"])


async def test_leaving_the_group_ends_the_right_at_once(hub, chat, runner):
    await hub.start(allowed_users=GROUP)
    await chat.say("slow", by=BOB)
    await chat.say("waiting", by=BOB)
    chat.people[BOB] = replace(chat.people[BOB], groups=frozenset())
    await runner.last.finish()
    assert chat.texts() == ["Done: slow", refusal(BOB)]


async def test_a_turn_does_not_resume_in_a_channel_that_is_no_longer_allowed(hub, chat, runner):
    await hub.start()
    await chat.say("slow", place=RANDOM)
    await hub.crash_and_restart(allowed_channels=GENERAL.channel)
    assert len(runner.runs) == 1


async def test_without_approvers_the_allowed_users_approve(hub, chat, runner):
    await hub.start(allowed_users=f"{ALICE},{GROUP}")
    await chat.say("slow")
    await runner.last.ask(command("touch a"))
    assert await chat.press(chat.last, "Allow", by=GUEST) == (
        "Only an approver can answer this. Ask alice or bob."
    )
    assert await chat.press(chat.last, "Allow", by=BOB) == ""
