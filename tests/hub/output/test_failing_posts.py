"""A post that cannot go out silences nothing, and an outage spoils no post."""

import os
from dataclasses import replace

import pytest

from backends.types import Question
from gateway.hub.runs.asking.approval_card import HOW_TO_DENY
from gateway.model.chat_errors import PlatformDown
from gateway.spool import Spool, SpoolWriter
from tests.files import leave_free
from tests.hub.harness.chat import GENERAL, RANDOM
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.platform import POST_LENGTH
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, File, Refused

SERVER_ERROR = ChatError("internal_error")
ERRORS = [SERVER_ERROR, Refused("invalid_blocks"), KeyError("a bug")]
OUTAGES = [SERVER_ERROR, PlatformDown("not logged in")]
CHART = File("chart.png", b"\x89PNG")
LONG = "\n\n".join(f"Paragraph {number:04} says something." for number in range(500))


@pytest.fixture(autouse=True)
async def started(hub):
    await hub.start()


def troubles(hub):
    return hub.sql("SELECT kind, subject FROM troubles")


def stored(hub):
    return hub.sql("SELECT count(*) FROM outbox WHERE message_id IS NULL")[0][0]


def kept_files(tmp_path):
    return list(tmp_path.glob("data/undelivered/*"))


def forms(chat):
    return [post.versions[-1].form for post in chat.posts()]


def is_odd(post):
    return "odd" in post.text


def is_odd_and_rich(post):
    return is_odd(post) and post.form == "rich"


async def open_card(chat, runner, line="touch a"):
    await chat.say("slow")
    await runner.last.ask(command(line))


@pytest.mark.parametrize("error", ERRORS)
async def test_a_post_that_keeps_failing_arrives_in_a_plainer_form(hub, chat, clock, error):
    chat.faults.spoil("send", error, is_odd_and_rich)
    await chat.say("odd")
    await chat.say("next")
    await clock.advance(2 * MINUTE)
    assert (chat.texts(), forms(chat)) == (["Done: odd", "Done: next"], ["plain", "rich"])
    assert (stored(hub), troubles(hub)) == (0, [])


@pytest.mark.parametrize("error", ERRORS)
async def test_a_notice_takes_the_place_of_a_post_that_fails_in_every_form(
    hub, chat, clock, tmp_path, error
):
    chat.faults.spoil("send", error, is_odd)
    await chat.say("odd")
    await chat.say("next")
    await clock.advance(MINUTE)
    notice, following = chat.posts()
    (kept,) = kept_files(tmp_path)
    assert notice.text.startswith("A message could not be posted here")
    assert f"DATA_DIR/undelivered/{kept.name}" in notice.text
    assert "Done: odd" in kept.read_text()
    assert (notice.notify, following.text) == (following.notify, "Done: next")
    assert (stored(hub), troubles(hub)) == (0, [])


async def test_a_card_that_fails_slowly_and_then_its_notice_take_under_two_minutes(
    chat, clock, runner
):
    def fails(post):
        return post.notify and post.text != "Done: slow"

    chat.faults.spoil("send", SERVER_ERROR, fails, after_seconds=5)
    await open_card(chat, runner)
    await runner.last.finish()
    await clock.advance(2 * MINUTE)
    assert chat.texts() == ["Done: slow"]


@pytest.mark.parametrize("length", [3 * POST_LENGTH, 8 * POST_LENGTH], ids=["posts", "file"])
async def test_an_answer_whose_every_part_fails_takes_under_two_minutes(
    chat, clock, runner, length
):
    chat.faults.spoil("send", SERVER_ERROR, lambda post: is_odd(post) or post.file)
    runner.outcome = {"text": "odd " * (length // 4)}
    await chat.say("write it")
    runner.outcome = {}
    await chat.say("next")
    await clock.advance(2 * MINUTE)
    assert (set(forms(chat)[:-1]), chat.last.text) == ({"notice"}, "Done: next")


async def test_an_outage_spoils_nothing_that_waits_behind_a_failing_post(chat, clock):
    def fails(post):
        is_outage = "notice" in forms(chat) and clock.monotonic() < HOUR
        return is_odd(post) or is_outage

    chat.faults.spoil("send", SERVER_ERROR, fails)
    await chat.say("odd")
    await chat.say("next")
    await clock.advance(HOUR + MINUTE)
    assert (forms(chat), chat.last.text) == (["notice", "rich"], "Done: next")


async def test_a_place_with_no_other_traffic_gets_its_notice_too(chat, clock):
    chat.faults.spoil("send", SERVER_ERROR, is_odd)
    await chat.say("odd")
    await clock.advance(MINUTE)
    assert forms(chat) == ["notice"]


async def test_the_notice_comes_although_the_text_cannot_be_kept(chat, tmp_path):
    (tmp_path / "data/undelivered").write_text("not a folder")
    chat.faults.spoil("send", Refused("blocked"), is_odd)
    await chat.say("odd")
    assert forms(chat) == ["notice"] and "DATA_DIR" not in chat.last.text


async def test_the_notice_takes_no_room_from_a_disk_that_is_nearly_full(
    chat, runner, monkeypatch, tmp_path
):
    chat.faults.spoil("send", Refused("blocked"), is_odd)
    await chat.say("slow")
    leave_free(monkeypatch, 1)
    await runner.last.finish("odd")
    assert (forms(chat), kept_files(tmp_path)) == (["notice"], [])


async def test_kept_text_is_deleted_after_the_retention_period(hub, chat, clock, tmp_path):
    chat.faults.spoil("send", Refused("blocked"), is_odd)
    await chat.say("odd")
    (kept,) = kept_files(tmp_path)
    os.utime(kept, (clock.now() / 1e6,) * 2)
    await hub.restart(retention_days=2)
    await clock.leap(DAY)
    assert kept.exists()
    await clock.leap(DAY + HOUR)
    assert not kept.exists()


@pytest.mark.parametrize("failures", range(1, 20))
@pytest.mark.parametrize("arrived", [False, True])
@pytest.mark.slow
async def test_an_outage_of_posting_spoils_nothing_whenever_it_ends(
    hub, chat, clock, failures, arrived
):
    """It ends after each request in turn, and the last one of it may have taken effect."""
    chat.faults.fail("send", SERVER_ERROR, times=failures - 1)
    chat.faults.fail("send", SERVER_ERROR, after_effect=arrived)
    await chat.say("one")
    await chat.say("two")
    await clock.advance(6 * MINUTE)
    assert (chat.texts(), forms(chat)) == (["Done: one", "Done: two"], ["rich", "rich"])
    assert (stored(hub), troubles(hub)) == (0, [])


async def test_an_outage_that_lets_one_request_through_now_and_then_spoils_nothing(chat, clock):
    chat.faults.fail("send", SERVER_ERROR, times=6)
    for _ in range(10):
        chat.faults.fail("send", SERVER_ERROR, skip=1, times=3)
    await chat.say("one")
    await clock.advance(20 * MINUTE)
    assert (chat.texts(), forms(chat)) == (["Done: one"], ["rich"])


async def test_an_outage_of_one_channel_is_an_outage(chat, clock):
    chat.faults.fail("send", SERVER_ERROR, times=ALWAYS, place=GENERAL)
    await chat.say("one")
    for _ in range(20):
        await chat.say("elsewhere", place=RANDOM)
        await clock.advance(15)
    await chat.faults.mend()
    await clock.advance(MINUTE)
    assert chat.texts(GENERAL) == ["Done: one"] and set(forms(chat)) == {"rich"}


@pytest.mark.parametrize("error", OUTAGES)
async def test_a_long_outage_doubles_no_post_and_is_shown_until_it_ends(hub, chat, clock, error):
    chat.faults.fail("send", SERVER_ERROR, after_effect=True)
    for method in ("send", "find"):
        chat.faults.fail(method, error, times=ALWAYS)
    await chat.say("one")
    await clock.advance(30)
    assert troubles(hub) == []
    await clock.advance(HOUR)
    assert troubles(hub) == [("delivery", GENERAL.key)] and stored(hub) <= 2
    assert str(error) in hub.sql("SELECT detail FROM troubles")[0][0]
    await chat.faults.mend()
    await clock.advance(MINUTE)
    assert (chat.texts(), troubles(hub), stored(hub)) == (["Done: one"], [], 0)


async def test_a_send_that_hangs_is_shown(hub, chat, clock):
    chat.faults.hang("send")
    await chat.say("one")
    await clock.advance(2 * MINUTE)
    assert troubles(hub) == [("delivery", GENERAL.key)]
    await chat.faults.mend()
    assert troubles(hub) == []


@pytest.mark.parametrize("error", OUTAGES)
async def test_an_outage_loses_no_file_edit_or_deletion(hub, chat, clock, runner, error):
    await open_card(chat, runner)
    await clock.advance(4)
    card = chat.last
    chat.faults.fail("send", error, skip=1, times=ALWAYS)
    for method in ("edit", "delete"):
        chat.faults.fail(method, error, times=ALWAYS)
    await chat.press(card, "Allow")
    await runner.last.finish(files=(CHART,))
    await clock.advance(HOUR)
    await chat.faults.mend()
    await clock.advance(MINUTE)
    assert (card.footer, chat.last.file.name) == ("Allowed by alice", CHART.name)
    assert (chat.statuses(), set(forms(chat)), stored(hub)) == ([], {"rich"}, 0)


@pytest.mark.parametrize("attempt", range(1, 10))
async def test_no_form_follows_an_attempt_that_did_arrive(chat, clock, attempt):
    """The post fails until that attempt, which takes effect and is answered with an error."""
    attempts = []

    def fails(post):
        if not is_odd_and_rich(post):
            return False
        attempts.append(post)
        if len(attempts) == attempt:
            chat.faults.fail("send", SERVER_ERROR, after_effect=True)
        return len(attempts) != attempt

    chat.faults.spoil("send", SERVER_ERROR, fails)
    await chat.say("odd")
    await clock.advance(2 * MINUTE)
    assert (chat.texts(), forms(chat)) == (["Done: odd"], ["rich"])


@pytest.mark.slow
@pytest.mark.parametrize("sends", range(6, 21))
async def test_a_crash_on_the_way_leaves_one_notice_and_nothing_else(hub, chat, clock, sends):
    chat.faults.spoil("send", SERVER_ERROR, is_odd)
    chat.faults.hang("send", skip=sends, times=1, after_effect=True)
    await chat.say("odd")
    await clock.advance(MINUTE)
    await hub.crash()
    await chat.faults.mend()
    await hub.start()
    await clock.advance(2 * MINUTE)
    assert (forms(chat), stored(hub)) == (["notice"], 0)


async def test_a_plainer_card_keeps_its_buttons(chat, clock, runner):
    chat.faults.spoil("send", SERVER_ERROR, is_odd_and_rich)
    await open_card(chat, runner, "touch odd")
    await clock.advance(MINUTE)
    await chat.press(chat.last, "Allow")
    assert (chat.last.footer, forms(chat)) == ("Allowed by alice", ["plain"])


async def test_a_card_that_loses_its_buttons_is_denied(chat, runner):
    chat.faults.spoil("send", Refused("invalid_blocks"), lambda post: post.buttons)
    await open_card(chat, runner)
    assert "touch a" in chat.last.text
    assert_denied(chat, runner)


async def test_a_question_that_loses_its_buttons_names_its_choices(chat, runner):
    chat.faults.spoil("send", Refused("invalid_blocks"), lambda post: post.buttons)
    await chat.say("slow")
    await runner.last.ask(Question("Which colour?", ("Red", "Blue")))
    assert "own words" in chat.last.footer and "Red, Blue" in chat.last.footer


async def test_a_card_that_cannot_be_read_is_denied(chat, clock, runner):
    chat.faults.spoil("send", SERVER_ERROR, lambda post: is_odd(post) and post.notify)
    await open_card(chat, runner, "touch odd")
    await clock.advance(90)
    assert (forms(chat), chat.last.buttons) == (["notice"], [])
    assert_denied(chat, runner)


async def test_a_card_that_lacks_a_part_is_denied_too(chat, runner):
    chat.faults.spoil("send", Refused("blocked"), is_odd)
    await open_card(chat, runner, "touch odd " + "x" * 9000)
    assert forms(chat) == ["notice", "rich", "rich"]
    assert_denied(chat, runner)


def assert_denied(chat, runner):
    assert chat.last.buttons == [] and chat.last.footer.startswith("Denied")
    assert [decision.allowed for decision in runner.last.decisions] == [False]


async def test_a_card_behind_a_lost_post_keeps_its_buttons(chat, runner):
    chat.faults.spoil("send", Refused("blocked"), is_odd)
    chat.faults.hang("send", times=1)
    await chat.say("odd")
    await open_card(chat, runner, "touch " + "x" * 9000)
    await chat.faults.mend()
    assert forms(chat)[0] == "notice" and "Allow" in chat.last.buttons


@pytest.mark.parametrize("error", ERRORS)
async def test_the_text_of_a_file_that_fails_keeps_its_position(chat, clock, runner, error):
    chat.faults.spoil("send", error, lambda post: post.file)
    chat.faults.hang("send", times=1)
    runner.outcome = {"text": LONG}
    await chat.say("write it")
    runner.outcome = {}
    await chat.say("next")
    await chat.faults.mend()
    await clock.advance(2 * MINUTE)
    _opening, *parts, last = chat.texts()
    assert "".join(parts).startswith("Could not attach `answer.md`")
    assert ("".join(parts).endswith(LONG), last) == (True, "Done: next")


async def test_a_spooled_file_that_keeps_failing_is_named_and_deleted(
    chat, clock, runner, tmp_path
):
    """The agent's own answer.md is not the text of its answer."""
    path = Spool(tmp_path / "data").new_path("run")
    with SpoolWriter(path) as writer:
        writer.write(b"Notes")
    chat.faults.spoil("send", SERVER_ERROR, lambda post: post.file)
    runner.outcome = {"files": (writer.as_file("answer.md", "text/markdown"),)}
    await chat.say("send it")
    await clock.advance(MINUTE)
    assert path.exists()
    await clock.advance(MINUTE)
    assert chat.texts()[1:] == ["Could not attach `answer.md`: internal_error"]
    assert not path.exists()


async def test_an_answer_too_long_to_post_as_text_is_kept(chat, runner, tmp_path):
    chat.faults.spoil("send", Refused("a scope is missing"), lambda post: post.file)
    runner.outcome = {"text": LONG * 13}
    await chat.say("write it")
    (kept,) = kept_files(tmp_path)
    assert LONG * 13 in kept.read_text() and kept.name in chat.last.text


async def test_history_that_stays_unreadable_silences_no_place(chat, clock):
    chat.faults.fail("send", SERVER_ERROR)
    chat.faults.fail("find", KeyError("a bug"), times=ALWAYS)
    await chat.say("one")
    await clock.advance(2 * MINUTE)
    assert chat.texts() == ["Done: one"]


async def test_an_edit_that_fails_holds_up_no_answer_and_is_made_later(chat, clock, runner):
    await open_card(chat, runner)
    card = chat.last
    chat.faults.fail("edit", SERVER_ERROR, times=ALWAYS)
    await chat.press(card, "Allow")
    await runner.last.finish()
    await clock.advance(2)
    assert chat.last.text == "Done: slow"
    await clock.advance(HOUR)
    await chat.faults.mend()
    await clock.advance(MINUTE)
    assert card.footer == "Allowed by alice"


@pytest.mark.parametrize(
    ("when", "footer"),
    [(is_odd_and_rich, "Allowed by alice"), (is_odd, HOW_TO_DENY)],
    ids=["rich", "all"],
)
async def test_an_edit_that_fails_while_others_work_is_made_plainer_and_then_left(
    hub, chat, clock, runner, when, footer
):
    chat.faults.spoil("edit", SERVER_ERROR, when)
    await open_card(chat, runner, "touch odd")
    card = chat.last
    await chat.press(card, "Allow")
    await runner.last.finish()
    await chat.say("slow, with a status message that is edited")
    await clock.advance(5 * MINUTE)
    assert (card.footer, stored(hub), troubles(hub)) == (footer, 0, [])


async def test_a_deletion_that_fails_while_others_work_is_given_up(hub, chat, clock, runner):
    await hub.restart(session_scope="thread")
    first = await chat.say("slow")
    chat.faults.fail("delete", SERVER_ERROR, times=ALWAYS, place=replace(GENERAL, thread=first.id))
    for _ in range(8):
        await clock.advance(30)
        await runner.last.finish()
        await chat.say("slow")
    assert (stored(hub), troubles(hub)) == (0, [])


async def test_a_status_message_gets_no_notice_and_is_not_posted_after_its_turn(
    hub, chat, clock, runner
):
    chat.faults.spoil("send", SERVER_ERROR, lambda post: post.buttons)
    await chat.say("slow")
    await clock.advance(2 * MINUTE)
    await runner.last.finish()
    await clock.advance(MINUTE)
    assert (chat.texts(), stored(hub), troubles(hub)) == (["Done: slow"], 0, [])
