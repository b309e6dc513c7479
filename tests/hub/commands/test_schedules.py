"""`!schedules`, and its buttons."""

import re

import pytest

from gateway.model.chat import Press
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, RANDOM, thread_of
from tests.hub.harness.clock import DAY
from tests.hub.tools.proposing import REMINDER, TASK, Proposer

API = {"url": "git@example.com:team/api.git"}
IN_API = {GENERAL: {"repository": "api"}}


@pytest.fixture
def proposer(chat, runner):
    return Proposer(chat, runner)


@pytest.fixture(autouse=True)
def bobs_dm(chat):
    chat.channels.append(chat.dm_of(BOB))


def in_file(prompt, place=GENERAL, run_as=ALICE):
    return {"cron": "0 8 * * *", "channel": place.channel, "prompt": prompt, "run_as": run_as}


async def listing(chat, argument="", **details):
    await chat.ask(f"!schedules {argument}", **details)
    return chat.last


async def shown(chat, argument="", **details):
    """The text of each schedule in the list."""
    return re.findall(r"\*\* `(.*)`", (await listing(chat, argument, **details)).text)


async def shown_to_bob_alone(chat):
    return await shown(chat, by=BOB, place=chat.dm_of(BOB), direct=True)


async def test_it_shows_only_what_all_of_its_readers_may_see(hub, chat, proposer):
    chat.private_channels[RANDOM] = {ALICE}
    await hub.start()
    thread = thread_of(await chat.say("!task hello"))
    chat.private_threads[thread] = {ALICE}
    for text, place in {"open": GENERAL, "closed": RANDOM, "dm": DM, "thread": thread}.items():
        await proposer.add(REMINDER | {"text": text}, place=place)
    await proposer.add(TASK | {"text": "closed task"}, place=RANDOM)

    assert await shown(chat) == await shown_to_bob_alone(chat) == ["open"]
    assert await shown(chat, "closed") == await shown(chat, "thread") == []
    assert await shown(chat, place=thread) == ["open", "thread"]
    assert await shown(chat, place=RANDOM) == ["closed", "closed task", "open"]
    assert len(await shown(chat, place=DM)) == 5
    chat.channels_with_guests.add(RANDOM)
    assert await shown(chat, place=RANDOM) == ["closed", "closed task"]


async def test_a_task_is_for_the_users_of_its_repository_and_for_its_owner(hub, chat, proposer):
    await hub.start(channels=IN_API, repositories={"api": API})
    await proposer.add(TASK)
    await hub.restart(channels=IN_API, repositories={"api": API | {"users": [CAROL]}})
    assert await shown(chat, by=BOB) == await shown_to_bob_alone(chat) == []
    assert await shown(chat, by=CAROL) == await shown(chat, place=DM) == [TASK["text"]]
    own = chat.last
    assert "may not use the repository" in await chat.press(own, "Run 1")
    assert "Deleted" in await chat.press(own, "Delete 1")


async def test_a_channel_that_cannot_be_checked_is_only_counted(hub, chat):
    await hub.start(schedules={"one": in_file("Look", RANDOM)})
    chat.faults.hang("view_of")
    await chat.say("!schedules", by=BOB, place=chat.dm_of(BOB), direct=True)
    await chat.clock.advance(6)
    assert "Left out: 1" in chat.last.text and "Look" not in chat.last.text


async def test_many_come_in_pages_and_can_be_searched(hub, chat):
    await hub.start(schedules={f"job{n}": in_file(f"Check part {n} now") for n in range(42)})
    first = await listing(chat)
    assert "Page 1 of 9. `!schedules 2`" in first.text and len(first.buttons) == 10
    assert (await listing(chat, "9")).buttons == ["Run 41", "Pause 41", "Run 42", "Pause 42"]
    assert await shown(chat, "JOB17 check") == ["Check part 17 now"]
    assert "`!schedules job1 3` shows" in (await listing(chat, "job1 2")).text
    assert "no page 10. The last is 9" in (await listing(chat, "10")).text


async def test_a_secret_is_neither_shown_nor_found(hub, chat):
    await hub.start(schedules={"one": in_file("Log in with ghp_" + "a1B2" * 9)})
    assert "a1B2" not in (await listing(chat)).text
    assert await shown(chat, "a1B2a1") == []


async def test_its_owner_or_an_admin_pauses_resumes_and_deletes(hub, chat, clock, runner, proposer):
    await hub.start(admins=BOB)
    await proposer.add(TASK)
    first = await listing(chat)
    for label in first.buttons:
        assert "owner or an admin" in await chat.press(first, label, by=CAROL)
    assert "Paused." in await chat.press(first, "Pause 1", by=BOB)
    await clock.leap(DAY)
    second = await listing(chat)
    assert "Paused: bob paused it." in second.text and TASK["text"] not in runner.texts()[-1]
    assert "Next: Thursday 17 January" in await chat.press(second, "Resume 1")
    await clock.leap(DAY)
    await clock.advance(1)
    assert TASK["text"] in runner.texts()[-1]
    assert "Last run, on Thursday 17 January 2030, 12:00: answered." in (await listing(chat)).text
    assert "Deleted" in await chat.press(first, "Delete 1")

    await proposer.add(TASK)
    for label in first.buttons:
        assert "was deleted" in await chat.press(first, label)
    assert hub.sql("SELECT paused_because FROM schedules") == [("",)]


@pytest.mark.parametrize(("label", "done"), [("Pause 1", "paused"), ("Delete 1", "deleted")])
async def test_its_owner_hears_if_someone_else_stops_it(hub, chat, proposer, label, done):
    await hub.start(admins=BOB)
    for place in (RANDOM, GENERAL):
        await proposer.add(REMINDER, place=place)
    post = await listing(chat)
    await chat.press(post, label)
    assert chat.last is post
    await chat.press(post, label.replace("1", "2"), by=BOB)
    assert (chat.last.place, chat.last.notify) == (RANDOM, ALICE)
    assert chat.last.text == f"**{done.capitalize()}:** Call Sam\n\nbob {done} it."


async def test_run_lends_no_rights_to_an_admin_who_lacks_them(hub, chat, runner):
    def config(*users):
        repositories = {"api": API | {"users": [ALICE, *users]}}
        return {"channels": IN_API, "repositories": repositories, "schedules": schedules}

    schedules = {"one": in_file("slow look")}
    await hub.start(admins=BOB, **config())
    post = await listing(chat)
    assert "may not use the repository" in await chat.press(post, "Run 1", by=BOB)
    await hub.restart(allowed_users=ALICE, **config(BOB))
    assert "not allowed to use this bot" in await chat.press(post, "Run 1", by=BOB)
    await hub.restart(allowed_users="*")
    chat.private_channels[GENERAL] = {ALICE}
    assert "cannot read" in await chat.press(post, "Run 1", by=BOB)
    assert runner.runs == []

    chat.private_channels.clear()
    assert "runs now" in await chat.press(post, "Run 1", by=BOB)
    assert "under way already" in await chat.press(post, "Run 1")
    assert [run.spec.author for run in runner.runs] == ["alice"]


async def test_one_from_the_file_cannot_be_deleted(hub, chat):
    await hub.start(schedules={"one": in_file("Look")})
    post = await listing(chat)
    assert post.buttons == ["Run 1", "Pause 1"]
    ((schedule_id,),) = hub.sql("SELECT id FROM schedules")
    press = Press(GENERAL, ALICE, f"schedule-delete:{schedule_id}")
    assert "only the operator" in await chat.connection.listener.pressed(press)
    assert hub.sql("SELECT id FROM schedules") == [(schedule_id,)]


async def test_a_channel_that_its_owner_cannot_read_is_not_called_private(hub, chat):
    chat.private_channels[RANDOM] = {BOB}
    await hub.start(schedules={"one": in_file("Look", RANDOM)})
    text = (await listing(chat, place=DM)).text
    assert f"in channel {RANDOM.channel}, which you or I cannot read" in text


@pytest.mark.parametrize("command", ["!schedule", "!schedules"])
@pytest.mark.parametrize("argument", ["list", "List all", "delete 1", "pause #7", "cancel"])
async def test_a_guessed_subcommand_shows_the_list(hub, chat, runner, command, argument):
    await hub.start(schedules={"one": in_file("Look")})
    await chat.ask(f"{command} {argument}")
    assert chat.last.buttons == ["Run 1", "Pause 1"] and not runner.runs
    assert ("press its button" in chat.last.text) == ("list" not in argument.lower())


async def test_a_request_or_a_search_may_begin_with_such_a_word(hub, chat, runner):
    await hub.start(schedules={"one": in_file("Look"), "two": in_file("Delete old branches")})
    assert await shown(chat, "delete") == ["Delete old branches"]
    await chat.ask("!schedule list the open issues every Monday")
    assert len(runner.runs) == 1


async def test_remind_points_to_schedule(hub, chat):
    await hub.start()
    assert "Did you mean `!schedule`?" in await chat.ask("!remind me at 9 to call Sam")
    assert "Did you mean `!schedules`?" in await chat.ask("!reminders")


async def test_the_buttons_of_an_old_list_say_how_it_stands_now(hub, chat, clock):
    await hub.start(schedules={"one": in_file("slow look")})
    before = await listing(chat)
    await chat.press(before, "Pause 1")
    paused = await listing(chat)
    assert "paused already: alice paused it." in await chat.press(before, "Pause 1")
    assert "stays paused" in await chat.press(before, "Run 1")
    await chat.press(paused, "Resume 1")
    assert "not paused. Next: Wednesday 16 January" in await chat.press(paused, "Resume 1")
    assert "under way goes on" in await chat.press(before, "Pause 1")


async def test_one_whose_only_run_has_begun_is_past_pausing(hub, chat, clock, proposer):
    await hub.start()
    await proposer.add({"kind": "task", "text": "slow look", "at": "1h"})
    post = await listing(chat)
    await clock.leap(DAY)
    await clock.advance(1)
    assert "only run has begun" in await chat.press(post, "Pause 1")
    assert "under way goes on" in await chat.press(post, "Delete 1")
