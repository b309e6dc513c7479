"""The loop that runs schedules. The clock starts on Tuesday 15 January 2030 at 12:00 UTC."""

import asyncio
from dataclasses import replace

import pytest

from backends.types import Access, ErrorKind
from gateway.clock import SECOND
from gateway.model.chat_errors import ChatError, Refused, RetryLater
from gateway.model.schedule import NewSchedule, ScheduleKind
from gateway.model.timing import Timing
from gateway.store import schedules, turns
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, GROUP, RANDOM, Chat, thread_of
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command, cost

SILENCE = {"text": "NOTHING_TO_REPORT"}


def hourly(prompt="Look around.", **changes):
    return {"cron": "0 * * * *", "channel": "CGENERAL", "prompt": prompt, "run_as": BOB} | changes


def reminder(clock, seconds, place=GENERAL, owner=ALICE):
    timing = Timing(zone="UTC", instant=clock.now() + seconds * SECOND)
    kind = ScheduleKind.REMINDER
    return NewSchedule(kind=kind, owner=owner, place=place, prompt="Stretch.", timing=timing)


async def store(hub, change, *arguments):
    """As the chat side does."""
    result = await hub.database.write(change, *arguments)
    hub._queue._context.schedules_changed.set()
    await hub.database.clock.advance(1)
    return result


async def stored(hub):
    return await hub.database.read(schedules.listed)


async def pass_time(clock, seconds, times=1):
    for _ in range(times):
        await clock.leap(seconds - 1)
        await clock.advance(1)
        await clock.advance(0.2)


@pytest.fixture
def set_clock(clock, monkeypatch):
    """Moves the time of day, and no timer. The loop has a minute to notice."""

    async def move(seconds):
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: now() + seconds * SECOND)
        await clock.advance(MINUTE)

    return move


async def test_each_run_is_a_new_read_only_conversation_that_knows_its_time(
    hub, chat, runner, clock
):
    await hub.start(schedules={"look": hourly()}, timezone="Asia/Tokyo")
    await pass_time(clock, HOUR - 1)
    assert not runner.runs
    await clock.advance(1)
    heading, answer = chat.posts()
    assert heading.text == "**Scheduled:** look · Tuesday 15 January 2030, 22:00 (Asia/Tokyo)"
    assert (heading.place, answer.place) == (GENERAL, replace(GENERAL, thread=heading.id))
    assert "It is now Tuesday 15 January 2030, 22:00 (Asia/Tokyo)." in runner.last.spec.text
    assert runner.last.spec.access is Access.READ_ONLY

    await pass_time(clock, HOUR)
    first, second = runner.runs
    assert first.spec.conversation != second.spec.conversation
    await chat.say("and why?", place=answer.place, mention=False)
    assert runner.last.spec.conversation == first.spec.conversation


async def test_silent_runs_share_a_checkout_and_nothing_else(hub, chat, runner, clock):
    runner.outcome = SILENCE
    await hub.start(schedules={"look": hourly()})
    await pass_time(clock, HOUR, times=4)
    assert not chat.posted
    assert (await stored(hub))[0].last_result == "had nothing to report"
    assert hub.sql("SELECT count(*) FROM conversations") == [(1,)]

    await chat.say("!access none")
    runner.outcome = {}
    await pass_time(clock, HOUR, times=2)
    specs = [run.spec for run in runner.runs]
    assert [spec.conversation == specs[0].conversation for spec in specs] == [True] * 5 + [False]
    assert not any(spec.sessions or spec.history for spec in specs)
    assert specs[4].access is Access.NONE


@pytest.mark.parametrize("where", ["channel", "thread", "dm"])
async def test_a_reminder_pings_its_owner_where_it_was_asked_for(hub, chat, runner, clock, where):
    await hub.start()
    place = {"channel": GENERAL, "dm": DM}.get(where) or thread_of(chat.write("hi", mention=False))
    await store(hub, schedules.add, reminder(clock, 10 * MINUTE, place))
    await pass_time(clock, 10 * MINUTE)
    (post,) = chat.posts()
    assert (post.text, post.notify, post.place) == ("**Reminder:** Stretch.", ALICE, place)
    assert not runner.runs
    assert not hub.sql("SELECT 1 FROM schedules")


async def test_a_reminder_does_not_wait_for_a_running_turn(hub, chat, runner, clock):
    await hub.start()
    await chat.say("slow")
    await store(hub, schedules.add, reminder(clock, 0))
    assert chat.texts() == ["**Reminder:** Stretch."]


async def test_after_downtime_each_runs_once_and_says_that_it_is_late(hub, chat, runner, clock):
    await hub.start(schedules={"look": hourly()})
    await store(hub, schedules.add, reminder(clock, HOUR, DM))
    await hub.stop()
    await clock.leap(3 * DAY + 30 * MINUTE)
    await hub.start()
    await clock.advance(MINUTE)
    (text,) = runner.texts()
    assert text.endswith("This is late: it was due on Friday 18 January 2030, 12:00 (UTC).")
    (late,) = chat.texts(DM)
    assert late.endswith("This is late: it was due on Tuesday 15 January 2030, 13:00 (UTC).")


@pytest.mark.parametrize("writes", range(0, 12, 2))
async def test_a_crash_after_any_write_leaves_one_run(hub, chat, clock, monkeypatch, writes):
    await hub.start(schedules={"look": hourly()})
    await store(hub, schedules.add, reminder(clock, HOUR, DM))
    write, left = hub.database.write, iter(range(writes))

    async def write_or_hang(*arguments, **named):
        if next(left, None) is None:
            await asyncio.Future()
        return await write(*arguments, **named)

    await clock.leap(HOUR - 5)
    monkeypatch.setattr(hub.database, "write", write_or_hang)
    await clock.advance(5)
    monkeypatch.undo()
    await hub.crash_and_restart()
    await clock.advance(10)
    assert sum(text.startswith("Done: Look") for text in chat.texts()) == 1
    assert sum(text.startswith("**Scheduled:**") for text in chat.texts()) == 1
    assert chat.texts(DM) == ["**Reminder:** Stretch."]


async def test_a_schedule_stays_due_if_its_turn_is_not_stored(hub, runner, clock, monkeypatch):
    await hub.start(schedules={"look": hourly()})
    monkeypatch.setattr(turns, "add", lambda *arguments: 1 / 0)
    await pass_time(clock, HOUR)
    monkeypatch.undo()
    await clock.advance(MINUTE)
    assert len(runner.runs) == 1


async def test_a_run_is_skipped_while_the_last_is_open(hub, runner, clock):
    await hub.start(schedules={"look": hourly("slow", cron="* * * * *")})
    await pass_time(clock, MINUTE, times=3)
    (schedule,) = await stored(hub)
    assert not await store(hub, schedules.ask_for_run, schedule.id)
    await runner.last.finish()
    await clock.advance(30)
    assert len(runner.runs) == 1
    await clock.advance(30)
    assert len(runner.runs) == 2


async def test_three_failures_in_a_row_pause_it_and_a_paused_turn_blocks_nothing(
    hub, chat, runner, clock
):
    await hub.start(schedules={"look": hourly()}, ops_channel=RANDOM.channel)
    for is_error in (True, True, False, True, True, True):
        runner.outcome = {"is_error": True, "error_kind": ErrorKind.UNAVAILABLE} if is_error else {}
        await pass_time(clock, HOUR)
    assert hub.sql("SELECT 1 FROM turns WHERE state = 'paused'")
    await hub.restart()
    await pass_time(clock, HOUR, times=2)
    assert len(runner.runs) == 6
    (notice,) = [post for post in chat.posts(GENERAL) if post.text.startswith("**Paused")]
    (report,) = chat.texts(RANDOM)
    assert "3 of its runs in a row failed, and the last ended in an error" in notice.text
    assert "`look`" in report

    await chat.press(notice, "Resume", by=BOB)
    assert len(runner.runs) == 6
    await pass_time(clock, HOUR)
    assert len(runner.runs) == 7
    assert not (await stored(hub))[0].is_paused


async def test_a_run_on_request_works_in_a_pause_and_moves_no_time(hub, runner, clock):
    await hub.start(schedules={"look": hourly()})
    (before,) = await stored(hub)
    await store(hub, schedules.pause, before.id, "Paused by bob.")
    await store(hub, schedules.ask_for_run, before.id)
    (after,) = await stored(hub)
    assert len(runner.runs) == 1
    assert (after.next_at, after.is_paused) == (before.next_at, True)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("unlisted", "is not allowed to use this bot"),
        ("out of the group", "is not allowed to use this bot"),
        ("deactivated", "has left"),
        ("unknown", "does not know its owner"),
        ("out of the channel", "cannot read its channel"),
        ("out of the repository", "is not open to its owner"),
    ],
)
async def test_a_leavers_schedule_stops_and_says_so_once(hub, chat, runner, clock, how, said):
    def sections(user):
        api = {"path": str(hub.workspace), "users": [user]}
        return {"repositories": {"api": api}, "schedules": {"look": hourly(repository="API")}}

    allowed = GROUP if how == "out of the group" else BOB
    await hub.start(**sections(BOB), allowed_users=allowed, ops_channel=RANDOM.channel)
    await pass_time(clock, HOUR)
    assert runner.last.spec.repository.name == "api"

    if how == "unlisted":
        await hub.restart(allowed_users=ALICE)
    elif how == "out of the group":
        chat.people[BOB] = replace(chat.people[BOB], groups=frozenset())
    elif how == "deactivated":
        chat.people[BOB] = replace(chat.people[BOB], outsider=True, has_left=True)
    elif how == "unknown":
        del chat.people[BOB]
    elif how == "out of the channel":
        chat.private_channels[GENERAL] = {ALICE}
    else:
        await hub.restart(**sections(ALICE))
    await pass_time(clock, HOUR, times=3)
    assert len(runner.runs) == 1
    _heading, notice = chat.texts(GENERAL)
    (report,) = chat.texts(RANDOM)
    assert said in notice
    assert said in report

    await store(hub, schedules.ask_for_run, (await stored(hub))[0].id)
    assert chat.last.text.startswith("**Not run:** look")
    assert len(runner.runs) == 1


async def test_operators_do_not_read_the_words_of_a_leavers_reminder(hub, chat, clock):
    await hub.start(allowed_users=BOB, ops_channel=RANDOM.channel)
    await store(hub, schedules.add, reminder(clock, 0, DM))
    (report,) = chat.texts(RANDOM)
    assert f"alice (`{ALICE}`)" in report
    assert "Stretch" not in report


@pytest.mark.parametrize("error", [ChatError("503"), RetryLater(20), None])
async def test_an_outage_is_not_leaving_and_holds_up_no_other_platform(
    hub, chat, runner, clock, error
):
    other = Chat(clock, name="other", first_id=1000)
    hub.chats.append(other)
    await hub.start(schedules={f"look{n}": hourly(f"Look {n}.") for n in range(3)})
    await store(hub, schedules.add, reminder(clock, HOUR, other.channels[0]))
    chat.faults.fail("person", error, times=ALWAYS)
    await pass_time(clock, HOUR)
    await clock.advance(15)
    assert other.texts() == ["**Reminder:** Stretch."]
    await clock.advance(2 * MINUTE)
    assert not runner.runs
    assert hub.sql("SELECT kind FROM troubles") == [("source",)]

    await chat.faults.mend()
    await clock.advance(2 * MINUTE)
    assert len(runner.runs) == 3
    assert not hub.sql("SELECT 1 FROM troubles")


async def test_a_profile_that_cannot_be_read_holds_up_nobody_else(hub, chat, runner, clock):
    chat.broken_profiles.add(BOB)
    await hub.start(schedules={"bob": hourly(), "carol": hourly("Hers.", run_as=CAROL)})
    await pass_time(clock, HOUR)
    assert [text[:5] for text in runner.texts()] == ["Hers."]


@pytest.mark.parametrize("seconds", [10 * MINUTE, 2 * HOUR])
async def test_a_clock_that_is_set_back_doubles_no_run(hub, runner, clock, set_clock, seconds):
    await hub.start(schedules={"look": hourly()})
    await pass_time(clock, HOUR, times=3)
    await set_clock(-seconds)
    await pass_time(clock, 10 * MINUTE, times=seconds // (10 * MINUTE) + 4)
    assert len(runner.runs) == 3
    assert hub.sql("SELECT count(*) FROM conversations") == [(3,)]
    await pass_time(clock, 20 * MINUTE)
    assert len(runner.runs) == 4


@pytest.mark.parametrize("while_down", [False, True])
async def test_a_clock_that_was_a_year_ahead_skips_no_run(
    hub, runner, clock, set_clock, while_down
):
    await hub.start(schedules={"look": hourly()})
    await set_clock(365 * DAY)
    assert len(runner.runs) == 1
    if while_down:
        await hub.stop()
    await set_clock(-365 * DAY)
    if while_down:
        await hub.start()
    await pass_time(clock, HOUR, times=2)
    assert len(runner.runs) == 3


async def test_the_stored_ones_follow_the_file(hub, runner, clock):
    same = {"same": hourly("Same."), "paused": hourly("Paused."), "handed": hourly("Handed.")}
    await hub.start(schedules=same | {"moved": hourly("Moved."), "gone": hourly("Gone.")})
    await store(hub, schedules.add, reminder(clock, 2 * DAY))
    for each in await stored(hub):
        if each.name in ("paused", "handed"):
            await store(hub, schedules.pause, each.id, "Paused by bob.")
    await hub.stop()
    await clock.leap(5 * HOUR + 30 * MINUTE)

    changed = {"paused": hourly("Reworded."), "handed": hourly("Handed.", run_as=CAROL)}
    changed |= {"moved": hourly("Moved.", cron="10 * * * *"), "new": hourly("New.")}
    await hub.start(schedules=same | changed)
    await clock.advance(5)
    assert [text.split()[0] for text in runner.texts()] == ["Same."]
    assert {each.prompt: each.is_paused for each in await stored(hub)} == {
        **dict.fromkeys(("Same.", "Handed.", "Moved.", "New.", "Stretch."), False),
        "Reworded.": True,
    }


async def test_tasks_leave_half_of_the_agents_to_people(hub, chat, runner, clock):
    await hub.start(schedules={f"look{n}": hourly("slow") for n in range(30)})
    await pass_time(clock, HOUR)
    await clock.advance(5)
    assert len(runner.runs) == runner.slots // 2
    assert await chat.ask("hello", by=BOB) == "Done: hello"

    await runner.runs[0].ask(command("make"))  # one that waits for a person makes room
    await clock.advance(2)
    assert len(runner.runs) == 1 + runner.slots // 2 + 1
    for run in runner.runs:  # the list grows meanwhile
        await run.finish(**SILENCE)
        await clock.advance(0.1)
    assert len(runner.runs) == 1 + 30


async def test_reminders_do_not_crowd_a_channel_that_is_slow_to_take_posts(hub, chat, clock):
    await hub.start()
    chat.faults.hang("send", place=GENERAL)
    for _ in range(10):
        await store(hub, schedules.add, reminder(clock, 0))
    await store(hub, schedules.add, reminder(clock, 0, DM))
    assert len(chat.texts(DM)) == 1
    await chat.say("hello")
    await chat.faults.mend()
    await clock.advance(5)
    assert chat.texts(GENERAL).index("Done: hello") == 3
    assert len(chat.texts(GENERAL)) == 11


async def test_an_idle_loop_reads_no_schedule(hub, clock):
    await hub.start(schedules={"look": hourly()})
    statements = []
    await hub.database.set_trace_callback(statements.append)
    await clock.advance(5 * MINUTE)
    assert not [each for each in statements if "schedules" in each]


async def test_a_thread_that_people_have_seen_is_not_taken_over_by_the_next_run(
    hub, chat, runner, clock
):
    await hub.start(schedules={"look": hourly()})
    runner.outcome = {"is_error": True, "error_kind": ErrorKind.UNAVAILABLE}
    await pass_time(clock, HOUR)
    paused = chat.last
    runner.outcome = SILENCE
    await chat.press(paused, paused.buttons[0], by=BOB)
    await pass_time(clock, HOUR)
    first, continued, following = (run.spec for run in runner.runs)
    assert first.conversation == continued.conversation != following.conversation
    assert [first.starts_afresh, continued.starts_afresh] == [True, False]


async def test_people_go_on_below_a_run_that_spoke_and_the_next_does_not_wait_for_them(
    hub, chat, runner, clock
):
    await hub.start(schedules={"look": hourly()})
    for runner.outcome in (SILENCE, {}):
        await pass_time(clock, HOUR)
    await chat.say("slow", place=chat.last.place, mention=False)
    await pass_time(clock, HOUR)
    _silent, spoke, asked, following = (run.spec for run in runner.runs)
    assert spoke.conversation == asked.conversation != following.conversation
    assert len(asked.history) == 1 and not asked.starts_afresh


async def test_a_run_does_not_wait_for_the_worker_of_the_silent_one_before(hub, runner, clock):
    runner.outcome = SILENCE
    await hub.start(schedules={"look": hourly()})
    await pass_time(clock, HOUR)
    hub.sql("UPDATE conversations SET host = 'a worker that has gone'")
    await pass_time(clock, HOUR)
    assert runner.last.spec.host == ""


async def test_a_pause_for_budget_says_so(hub, chat, runner, clock):
    await hub.start(schedules={"look": hourly()}, budget_daily_usd=1)
    runner.outcome = {"charges": cost(2)}
    await pass_time(clock, HOUR, times=4)
    assert "the last was over budget" in (await stored(hub))[0].paused_because


async def test_those_that_paused_themselves_are_one_trouble(hub, chat, clock):
    in_file = {"one": hourly(), "two": hourly(), "held": hourly(run_as=ALICE)}
    await hub.start(schedules=in_file, allowed_users=ALICE)
    await chat.ask("!schedules held")
    await chat.press(chat.last, "Pause 1")
    await store(hub, schedules.add, reminder(clock, 0, DM, owner=BOB))  # nobody could mend this
    assert not hub.sql("SELECT 1 FROM troubles")
    await pass_time(clock, HOUR)
    await hub.restart(allowed_users="*")
    await clock.advance(1)
    ((kind, detail),) = hub.sql("SELECT kind, detail FROM troubles")
    assert kind == "source"
    assert detail.startswith("The schedule one is paused. Its owner is not allowed")
    assert "one of 2." in detail

    for notice in [post for post in chat.posts(GENERAL) if post.text.startswith("**Paused")]:
        await chat.press(notice, "Resume", by=BOB)
    await clock.advance(1)
    assert not hub.sql("SELECT 1 FROM troubles")


async def test_the_audit_has_a_reminders_words_without_markup(hub, clock):
    await hub.start()
    await store(hub, schedules.add, reminder(clock, 0))
    assert hub.sql("SELECT coalesce(nullif(request, ''), text) FROM turns") == [("Stretch.",)]


async def test_a_heading_that_was_stuck_and_is_then_refused_leaves_no_trouble(hub, chat, clock):
    await hub.start(schedules={"look": hourly()})
    chat.faults.fail("send", ChatError("503"), times=ALWAYS)
    await pass_time(clock, HOUR)
    await clock.advance(2 * MINUTE)
    assert hub.sql("SELECT kind FROM troubles") == [("delivery",)]

    await chat.faults.mend()
    chat.faults.spoil("send", Refused("invalid_blocks"), lambda post: "Scheduled:" in post.text)
    await clock.advance(MINUTE)
    assert chat.last.text.startswith("Done: Look around.")
    assert hub.sql("SELECT kind FROM troubles") == []
