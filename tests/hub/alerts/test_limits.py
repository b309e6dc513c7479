"""Storms, failures and loops."""

import pytest

from gateway.hub.policy.wakes import MOST_WAKES
from gateway.model.chat import Person
from gateway.model.chat_errors import Detour
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind
from gateway.store.watches import SKIPS_KEPT
from tests.hub.harness.chat import (
    ALICE,
    BOB,
    BOT,
    CAROL,
    GENERAL,
    OTHER_BOT,
    RANDOM,
    Chat,
    thread_of,
)
from tests.hub.harness.clock import HOUR, MINUTE
from tests.hub.harness.hub import Hub
from tests.hub.harness.runner import ScriptedRunner


def write_alerts(chat, texts):
    return [chat.write(text, by=OTHER_BOT, mention=False) for text in texts]


def paused_sources(hub):
    return hub.sql("SELECT subject FROM troubles WHERE kind = 'source'")


@pytest.mark.slow
@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize(("text", "turns"), [("db is down", 1), ("db{} is down", 12)])
async def test_a_storm(hub, watch, chat, clock, runner, text, turns, is_live):
    await watch()
    if not is_live:
        await hub.crash()
    storm = write_alerts(chat, (text.format(number) for number in range(500)))
    await (chat.deliver(*storm) if is_live else hub.start())
    assert len(runner.runs) == turns and len(chat.posts(GENERAL)) == 1

    # With the limits free again, a sweep and a redelivery bring up none of them.
    await hub.crash()
    await clock.leap(2 * HOUR)
    await hub.start()
    await chat.deliver(*storm)
    assert len(runner.runs) == turns and len(chat.posts()) == turns + 1
    assert hub.sql("SELECT count(*) FROM alerts") == [(turns + SKIPS_KEPT,)]
    assert hub.sql("SELECT count(*) FROM turns") == [(turns,)]


async def test_the_two_limits_can_be_set(watch, alert, chat, clock, runner):
    await watch(cooldown_minutes=2, runs_per_hour=3)
    await alert("db1 is down")
    await alert("DB1 is  down")
    assert len(runner.runs) == 1
    await clock.leap(2 * MINUTE)
    for text in ("db1 is down", "db2 is down", "db3 is down"):
        await alert(text)
    assert len(runner.runs) == 3 and len(chat.posts(GENERAL)) == 1

    await clock.leap(HOUR + MINUTE)
    await alert("db3 is down")
    await alert("db3 is down")
    assert len(runner.runs) == 4 and len(chat.posts(GENERAL)) == 2


async def test_a_skip_does_not_hide_an_earlier_alert(watch, alert, chat, runner):
    await watch()
    await alert("db1 is down")
    write_alerts(chat, ["db2 is down"])
    await alert("db1 is down")
    await chat.reconnect()
    assert [run.spec.context[0].text for run in runner.runs] == ["db1 is down", "db2 is down"]


async def test_late_alerts_leave_room_for_new_ones(hub, watch, alert, chat, clock, runner):
    await watch(runs_per_hour=4)
    await hub.crash()
    write_alerts(chat, "abcde")
    await clock.leap(3 * HOUR)
    await hub.start()
    await alert("new")
    assert [run.spec.context[0].text for run in runner.runs] == ["a", "b", "new"]


async def test_waiting_alerts_do_not_fill_the_queue_of_run_as(watch, alert, chat, runner):
    runner.slots = 1
    await watch({"max_queued_per_user": 2}, prompt="slow")
    for text in "abcdef":
        await alert(text)
    await chat.say("hello", by=ALICE, place=RANDOM)
    assert not [text for text in chat.texts(RANDOM) if "MAX_QUEUED_PER_USER" in text]


async def test_a_bot_that_alerts_on_each_of_our_posts(watch, alert, chat, clock, runner):
    """It is slow enough to stay under `runs_per_hour`."""
    await watch()
    for number in range(2 * MOST_WAKES):
        posts = len(chat.posts())
        await alert(f"the bot has posted, time {number}")
        await clock.leap(6 * MINUTE)
        if len(chat.posts()) == posts:
            break
    (notice,) = chat.texts(GENERAL)
    assert len(runner.runs) == 1 + MOST_WAKES and "loop" in notice

    await alert("db1 is down")
    assert runner.last.spec.context[0].text == "db1 is down"


async def test_alerts_that_come_well_after_our_posts_are_no_loop(watch, alert, clock, runner):
    await watch()
    for number in range(MOST_WAKES + 2):
        await alert(f"db{number} is down")
        await clock.leap(16 * MINUTE)
    assert len(runner.runs) == MOST_WAKES + 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "an error"),
        ({"allowed_users": BOB}, "`run_as` may not"),
        ({"budget_user_daily_usd": 0}, "over budget"),
    ],
)
async def test_three_failures_pause_it(hub, watch, alert, chat, runner, settings, cause):
    runner.outcome = {"is_error": True}
    await watch({"ops_channel": RANDOM.channel, **settings})
    for text in "abcde":
        await alert(text)
    await hub.crash_and_restart(allowed_users=f"{ALICE},{BOB}", budget_user_daily_usd=None)
    await alert("f")
    (notice,) = chat.posts(GENERAL)
    (told,) = [text for text in chat.texts(RANDOM) if "is paused" in text]
    assert cause in notice.text and cause in told
    assert paused_sources(hub) == [("watch CGENERAL",)]
    assert hub.sql("SELECT count(*) FROM turns") == [(3,)]

    assert "not allowed" in await chat.press(notice, "Resume", by=CAROL)
    assert await chat.press(notice, "Resume", by=BOB) == ""
    assert await chat.press(notice, "Resume", by=BOB) == "No watch is paused here."
    await chat.reconnect()
    await alert("g")
    assert hub.sql("SELECT count(*) FROM turns") == [(4,)] and not paused_sources(hub)


async def test_a_leaver_lends_no_rights_though_still_listed(hub, watch, alert, chat, runner):
    await watch({"allowed_users": ALICE})
    chat.people[ALICE] = Person(ALICE, "alice", outsider=True, has_left=True)
    for text in "abc":
        await alert(text)
    assert not runner.runs and paused_sources(hub)


async def test_an_answer_starts_the_count_again(hub, watch, alert, runner):
    await watch()
    for number, fails in enumerate([True, True, False, True, True]):
        runner.outcome = {"is_error": fails}
        await alert(f"db{number} is down")
    assert len(runner.runs) == 5 and not paused_sources(hub)


async def test_a_changed_watch_is_no_longer_paused(hub, watch, alert, runner):
    await watch({"allowed_users": BOB})
    for text in "abc":
        await alert(text)
    assert paused_sources(hub)
    await hub.stop()
    await watch(run_as=BOB)
    await alert("d")
    assert runner.last.spec.author == "bob" and not paused_sources(hub)


class SharedChat(Chat):
    """One bot's view of a channel, in which its peer's posts are those of another bot."""

    peer = None
    threads_take_posts = True

    def write(self, text, *, by=ALICE, place=None, **fields):
        message = super().write(text, by=by, place=place, **fields)
        if by == BOT and message.place.parent == GENERAL:
            copy = Chat.write(self.peer, text, by=OTHER_BOT, place=message.place, mention=True)
            self.peer.close_thread_of(copy)
            self.peer.announce(copy)
        return message

    def close_thread_of(self, message):
        if not self.threads_take_posts:
            thread = thread_of(message)
            self.closed_places[thread] = Detour.CHANNEL


@pytest.mark.parametrize(
    ("trouble", "runs"), [("none", 1), ("closed threads", 1), ("storm", 2), ("failures", 5)]
)
async def test_two_bots_that_watch_each_other(tmp_path, clock, logs, trouble, runs):
    chats = [SharedChat(clock, first_id=first) for first in (1, 1000)]
    chats[0].peer, chats[1].peer = chats[1], chats[0]
    runners = [ScriptedRunner(clock) for _ in chats]
    hubs = []
    watch = {"senders": [OTHER_BOT], "prompt": "Reply.", "run_as": ALICE, "runs_per_hour": 600}
    watch["cooldown_minutes"] = 10 if trouble == "storm" else 0
    for number, (chat, runner) in enumerate(zip(chats, runners, strict=True)):
        (tmp_path / str(number)).mkdir()
        chat.threads_take_posts = trouble != "closed threads"
        hubs.append(Hub(tmp_path / str(number), clock, chat, runner))
        await hubs[-1].start({GENERAL: {"watch": watch}}, ops_channel=GENERAL.channel)
    runners[1].outcome = {"is_error": trouble == "failures"}

    # The first bot posts at the top of the channel, as a schedule does.
    for number in range(1 if runs == 1 else 3):
        scheduled = NewTurn(
            origin=Origin(OriginKind.SCHEDULE, f"run-{number}"),
            requester=ALICE,
            requested_at=clock.now(),
            place=GENERAL,
            conversation=f"schedule-{number}",
            intent=Intent(text="Report."),
            heading="The daily report",
        )
        await hubs[0].submit(lambda db, scheduled=scheduled: scheduled)
    await clock.advance(30)
    woken = [run for runner in runners for run in runner.runs if run.spec.led_by_outsiders]
    for hub in hubs:
        await hub.close()
    # The second answers the headings. The first answers its notices, and there it ends.
    assert len(woken) == runs
