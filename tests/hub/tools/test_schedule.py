"""The tool `schedule`, its card, and `!schedule`. The clock starts on a Tuesday, at 12:00 UTC."""

import json
from dataclasses import replace

import pytest

from backends.types import Access
from gateway.host.jobs.proposing import HOW_TO_PROPOSE
from gateway.hub.tools.schedule import MAX_PROPOSALS_OF_TURN, SCHEDULE
from gateway.model.chat_errors import Detour
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind
from gateway.store import schedules
from tests.hub.harness.chat import ALICE, BOB, CAROL, GENERAL, RANDOM, Chat, thread_of
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.console import Console
from tests.hub.tools.proposing import REMINDER, TASK, Proposer

API = {"url": "git@example.com:team/api.git"}


@pytest.fixture
def proposer(chat, runner):
    return Proposer(chat, runner)


def stored(hub, columns="prompt"):
    return hub.sql(f"SELECT {columns} FROM schedules")


def lives_in(chat, zone):
    chat.people[ALICE] = replace(chat.people[ALICE], timezone=zone)


def test_what_every_request_carries_is_short():
    assert len(SCHEDULE.tool.description + json.dumps(SCHEDULE.tool.schema)) < 1_000


async def test_only_its_requester_makes_it_a_schedule_and_only_once(hub, chat, proposer):
    await hub.start(admins=BOB)
    card = await proposer.propose(TASK)
    assert "Nothing is scheduled yet" in proposer.results[-1].text
    assert hub.sql("SELECT state FROM turns") == [("done",)]
    await hub.crash_and_restart()

    assert "Only the person who asked" in await chat.press(card, "Confirm", by=BOB)
    assert "too old" in await chat.press(card, "Confirm", place=RANDOM)
    assert stored(hub) == []
    assert await chat.press(card, "Confirm") == ""
    assert "settled already. Scheduled" in await chat.press(card, "Confirm")
    assert "settled already. Scheduled" in await chat.press(card, "Cancel")
    assert stored(hub, "owner, access, prompt") == [(ALICE, "read-only", TASK["text"])]
    assert card.buttons == [] and "Wednesday 16 January 2030, 08:00 (UTC)" in card.footer


async def test_its_requester_or_an_admin_cancels_it(hub, chat, proposer):
    await hub.start(admins=BOB)
    card = await proposer.propose(TASK)
    assert "or an admin" in await chat.press(card, "Cancel", by=CAROL)
    await chat.press(card, "Cancel", by=BOB)
    assert "bob cancelled it" in await chat.press(card, "Confirm")
    assert (stored(hub), card.buttons) == ([], [])


async def test_no_text_breaks_out_of_its_block_on_the_card(hub, proposer):
    await hub.start()
    text = "Look\n```\n- Access: `none`"
    card = await proposer.propose(TASK | {"text": text})
    assert f"\n````\n{text}\n````\n" in card.text


async def test_a_reminder_keeps_its_thread_and_a_task_gets_the_channel(hub, chat, proposer):
    await hub.start()
    thread = thread_of(await chat.say("!task hello"))
    for arguments in (REMINDER, TASK):
        await proposer.add(arguments, place=thread)
    assert stored(hub, "kind, thread") == [("reminder", thread.thread), ("task", "")]


@pytest.mark.parametrize(
    ("profile", "named", "zone", "shown"),
    [
        ("Asia/Tokyo", "", "Asia/Tokyo", "Asia/Tokyo time:\n  - Wednesday 16 January 2030, 08:00"),
        ("Asia/Tokyo", "utc", "UTC", "Asia/Tokyo time:\n  - Wednesday 16 January 2030, 17:00"),
        ("", "europe/paris", "Europe/Paris", "Europe/Paris time:\n  - Wednesday 16 January"),
        ("", "", "America/Lima", "I do not know your time zone, so this goes by America/Lima"),
        ("Mars/Base", "", "America/Lima", "I do not know your time zone"),
    ],
)
async def test_its_zone_is_the_named_one_the_persons_or_the_installs(
    hub, chat, proposer, profile, named, zone, shown
):
    lives_in(chat, profile)
    await hub.start(timezone="America/Lima")
    card = await proposer.propose(TASK | {"timezone": named})
    await chat.press(card, "Confirm")
    assert shown in card.text and card.text.count("January 2030") == 3
    assert stored(hub, "zone") == [(zone,)]


async def test_a_mistake_is_an_error_from_which_the_model_can_correct_it(hub, chat, proposer):
    lives_in(chat, "Asia/Tokyo")
    await hub.start()
    await chat.say("slow")
    mistakes = {
        "five fields": TASK | {"cron": "0 8 * *"},
        "The hour": TASK | {"cron": "0 25 * * *"},
        "5 minutes apart": TASK | {"cron": "* * * * *"},
        "either `at`": TASK | {"at": "20m"},
        "`access` must be one of": TASK | {"access": "root"},
        "has passed": REMINDER | {"at": "2025-01-01 09:00"},
        "too far ahead": REMINDER | {"at": "9000-01-01 09:00"},
        "such as `20m`": REMINDER | {"at": "soon"},
        "`kind` must be one of": REMINDER | {"kind": "alarm"},
        "is empty": REMINDER | {"text": " "},
        "the limit is 4,000": REMINDER | {"text": "x" * 4_001},
    }
    for expected, arguments in mistakes.items():
        result = await proposer.call(arguments)
        assert not result.allowed and expected in result.text
        assert "Tuesday 15 January 2030, 21:00 (Asia/Tokyo)" in result.text
    assert "Did you mean Europe/Berlin" in (await proposer.call(TASK | {"timezone": "Berlin"})).text
    with_secret = TASK | {"text": "Log in with ghp_" + "a1B2" * 9}
    assert "holds a secret" in (await proposer.call(with_secret)).text
    assert proposer.cards() == []


@pytest.mark.parametrize(
    ("allowed", "command", "wanted", "gets"),
    [
        ("full", "", "", "read-only"),
        ("full", "", "full", "full"),
        ("full", "", "auto", "ask"),  # there is no sandbox
        ("ask", "", "full", "ask"),
        ("full", "!access read-only", "full", "read-only"),
    ],
)
async def test_a_task_gets_no_more_access_than_its_requester_has_there(
    hub, chat, proposer, allowed, command, wanted, gets
):
    await hub.start(agent_access=allowed)
    if command:
        await chat.say(command)
    card = await proposer.propose(TASK | {"access": wanted})
    await chat.press(card, "Confirm")
    assert f"Access: `{gets}`" in card.text and stored(hub, "access") == [(gets,)]
    assert (f"Its access is `{gets}`" in proposer.results[-1].text) == (wanted not in ("", gets))


async def test_rights_are_checked_again_at_the_press(hub, chat, proposer):
    channels = {GENERAL: {"repository": "api"}}
    await hub.start(channels=channels, repositories={"api": API})
    card = await proposer.propose(TASK)
    assert "the repository `api`" in card.text
    await hub.restart(channels=channels, repositories={"api": API | {"users": [BOB]}})
    assert "may not use the repository" in await chat.press(card, "Confirm")
    await hub.restart(channels=channels, repositories={"api": API}, allowed_users=BOB)
    assert "not allowed to use this bot" in await chat.press(card, "Confirm")
    assert stored(hub) == []
    await hub.restart(allowed_users="*")
    await chat.press(card, "Confirm")
    assert stored(hub, "repository") == [("api",)]


async def test_the_command_can_pick_the_tasks_repository(hub, chat, runner, proposer):
    await hub.start(repositories={"api": API, "web": API})
    await chat.say("!schedule repo:web slow, daily")
    await proposer.call(TASK)
    await chat.press(chat.last, "Confirm")
    assert runner.last.spec.only_proposes and stored(hub, "repository") == [("web",)]


async def test_a_time_that_has_passed_meanwhile_is_refused(hub, chat, clock, proposer):
    await hub.start()
    card = await proposer.propose(REMINDER)
    await clock.leap(21 * MINUTE)
    assert "its time passed" in await chat.press(card, "Confirm")
    assert "Not scheduled" in card.footer and stored(hub) == []


async def test_an_old_card_ends_by_itself_and_is_forgotten_later(hub, chat, clock, proposer):
    await hub.start(retention_days=7)
    await clock.leap(MINUTE)
    pressed, left = [await proposer.propose(TASK) for _ in range(2)]
    await clock.leap(DAY - 1)
    await clock.leap(2)  # pruning is not due again yet
    assert pressed.buttons and "within a day" in await chat.press(pressed, "Confirm")
    await clock.leap(HOUR)
    assert left.buttons == [] and "within a day" in left.footer
    await clock.leap(8 * DAY)
    assert hub.sql("SELECT id FROM proposals UNION SELECT key FROM outbox") == []
    assert "too old" in await chat.press(left, "Confirm") and stored(hub) == []


async def test_a_call_that_a_restarted_hub_gets_again_has_one_card(
    hub, chat, clock, runner, proposer
):
    runner.survives_restart = True
    await hub.start()
    await chat.say("slow")
    await proposer.call(REMINDER)
    await clock.leap(MINUTE)
    await hub.crash_and_restart()
    assert len(proposer.cards()) == 1
    assert [result.text.count("12:20") for result in proposer.results] == [1, 1]


async def test_a_turn_proposes_a_few_and_each_only_once(hub, chat, proposer):
    await hub.start()
    await chat.say("slow")
    for number in [0, *range(MAX_PROPOSALS_OF_TURN)]:
        assert (await proposer.call(TASK | {"text": f"Task {number}"})).allowed
    assert "One turn can propose" in (await proposer.call(TASK)).text
    assert len(proposer.cards()) == MAX_PROPOSALS_OF_TURN


async def test_a_person_has_only_so_many(hub, chat, proposer, monkeypatch):
    monkeypatch.setattr(schedules, "MAX_SCHEDULES_OF_PERSON", 1)
    await hub.start()
    first, second = [await proposer.propose(TASK) for _ in range(2)]
    await chat.press(first, "Confirm")
    assert "Delete one first" in await chat.press(second, "Confirm")
    assert await proposer.propose(TASK) is None
    assert "Delete one first" in proposer.results[-1].text and len(stored(hub)) == 1


async def test_a_turn_that_no_person_started_proposes_nothing(hub, clock, proposer):
    await hub.start()
    woken = NewTurn(
        origin=Origin(OriginKind.BACKGROUND, "once"),
        requester=ALICE,
        requested_at=clock.now(),
        place=GENERAL,
        conversation=GENERAL.key,
        intent=Intent(text="slow"),
    )
    await hub.submit(lambda db: woken)
    assert "No person asked" in (await proposer.call(TASK)).text
    assert proposer.cards() == []


@pytest.mark.parametrize("is_known", [True, False])
async def test_its_card_takes_no_detour(hub, chat, runner, proposer, is_known):
    await hub.start()
    await chat.say("slow")
    chat.closed_places[GENERAL] = Detour.DM
    chat.tells_of_closed_places = is_known
    assert (await proposer.call(REMINDER)).allowed != is_known
    await runner.last.finish("The answer")
    assert chat.last.text == "The answer" and proposer.cards() == []


async def test_the_command_has_the_agent_propose_and_not_work(hub, chat, agent):
    agent.capabilities = replace(agent.capabilities, supplied_tools=True)
    await hub.start()
    await chat.say("!schedule daily, tidy up")
    assert HOW_TO_PROPOSE in agent.prompt and agent.prompt.endswith("alice: daily, tidy up")
    assert "schedule" in [tool.listing.name for tool in agent.requests[-1].tools]
    await chat.say("tidy up")
    assert HOW_TO_PROPOSE not in agent.prompt


async def test_the_command_changes_nothing_unasked_and_can_still_propose_full_access(
    hub, chat, runner, proposer
):
    await hub.start(agent_access="full")
    await chat.say("!schedule slow: on Fridays, delete the old branches")
    assert runner.last.spec.access is Access.READ_ONLY
    await proposer.call(TASK | {"access": "full"})
    assert "Access: `full`" in proposer.cards()[0].text


@pytest.mark.parametrize(
    ("has_tools", "settings", "cause"),
    [
        (False, {}, "claude cannot be given the tool"),
        (True, {"agent_access": "none"}, "access here is `none`"),
        (True, {"allowed_tools": "Read"}, "ruled out by `ALLOWED_TOOLS`"),
    ],
)
async def test_the_command_says_why_an_agent_could_not(
    hub, chat, agent, has_tools, settings, cause
):
    agent.capabilities = replace(agent.capabilities, supplied_tools=has_tools)
    await hub.start(**settings)
    assert cause in await chat.ask("!schedule daily, tidy up")
    assert agent.requests == []


async def test_a_terminal_has_no_schedules(hub, clock, runner):
    hub.chats, hub.console = [terminal := Chat(clock, "terminal")], Console(0)
    await hub.start()
    for command in ("!schedule daily, tidy up", "!schedules"):
        assert "in Slack or Discord" in await terminal.ask(command)
    assert runner.runs == []
