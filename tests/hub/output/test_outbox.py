"""What is stored for chat arrives in order and once, whatever the platform does."""

import pytest

from gateway.hub.runs.asking.approval_card import HOW_TO_DENY
from tests.hub.harness.chat import GENERAL, RANDOM
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.platform import POST_LENGTH
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ChatError, Fatal, File, Refused, RetryLater

OUTAGE = ChatError("server error")
PARTS = [letter * POST_LENGTH for letter in "abc"]
CHART = File("chart.png", b"\x89PNG")
LONG = "\n\n".join(f"Paragraph {number:04} says something." for number in range(500))
OPENING = "\n\n".join(LONG.split("\n\n")[:56])


@pytest.fixture(autouse=True)
async def started(hub):
    await hub.start(openai_api_key="a-configured-key")


def warnings(logs):
    return [entry["event"] for entry in logs if entry["log_level"] == "warning"]


def unsent(hub):
    return hub.sql("SELECT count(*) FROM outbox WHERE message_id IS NULL")[0][0]


async def open_card(chat, runner):
    await chat.say("slow")
    await runner.last.ask(command("touch a"))
    return chat.last


async def test_a_send_that_works_costs_no_look_at_history(hub, chat):
    await chat.say("hello")
    assert (chat.faults.times_of("find"), unsent(hub)) == ([], 0)


async def test_a_place_keeps_its_order_and_holds_up_no_other(chat, runner):
    chat.faults.hang("send", times=1)
    await chat.say("one")
    await chat.say("two")
    await chat.say("elsewhere", place=RANDOM)
    assert (chat.texts(), len(runner.runs)) == (["Done: elsewhere"], 3)
    await chat.faults.mend()
    assert chat.texts(GENERAL) == ["Done: one", "Done: two"]


async def test_a_rate_limit_is_waited_out_for_as_long_as_the_platform_says(chat, clock):
    chat.faults.fail("send", RetryLater(7), times=2)
    await chat.say("hello")
    await clock.advance(20)
    assert (chat.faults.times_of("send"), chat.faults.times_of("find")) == ([0, 7, 14], [])
    assert chat.texts() == ["Done: hello"]


async def test_an_outage_is_waited_out_with_pauses_that_grow_to_thirty_seconds(chat, clock):
    chat.faults.fail("send", OUTAGE, times=ALWAYS)
    await chat.say("hello")
    await clock.advance(150)
    await chat.faults.mend()
    await clock.advance(10)
    with_a_probe = [15.5, 31.5, 61.5, 91.5, 121.5]
    times = [0, 0.5, 1.5, 3.5, 7.5, *sorted(with_a_probe * 2), 151.5]
    assert (chat.faults.times_of("send"), chat.texts()) == (times, ["Done: hello"])


async def test_a_post_whose_response_was_lost_is_found_and_not_sent_again(hub, chat, clock):
    chat.faults.fail("send", OUTAGE, after_effect=True)
    chat.faults.fail("find", OUTAGE, times=3)
    await chat.say("hello")
    await clock.advance(5)
    assert (chat.texts(), unsent(hub)) == (["Done: hello"], 0)


async def test_mixed_faults_lose_and_repeat_no_part_of_any_answer(chat, clock, runner):
    runner.outcome = {"text": "".join(PARTS)}
    chat.faults.fail("send", RetryLater(1), skip=1)
    chat.faults.fail("send", OUTAGE, after_effect=True)
    chat.faults.fail("send", OUTAGE)
    chat.faults.fail("send", OUTAGE, after_effect=True, times=2)
    for _ in range(3):
        await chat.say("write it")
    await clock.advance(10)
    assert chat.texts() == PARTS * 3


@pytest.mark.parametrize("arrived", [False, True])
async def test_a_crash_during_a_send_neither_loses_nor_doubles_it(hub, chat, runner, arrived):
    runner.outcome = {"text": "".join(PARTS), "files": (CHART,)}
    chat.faults.hang("send", skip=1, times=1, after_effect=arrived)
    await chat.say("write it")
    await hub.crash_and_restart()
    assert (chat.texts(), chat.last.file) == ([*PARTS, ""], CHART)
    assert (len(runner.runs), len(chat.faults.times_of("find"))) == (1, 1)


async def test_a_post_is_sent_again_if_history_stays_unreadable(chat, clock, logs):
    chat.faults.fail("send", OUTAGE, after_effect=True)
    chat.faults.fail("find", OUTAGE, times=ALWAYS)
    await chat.say("hello")
    await clock.advance(60)
    assert chat.texts() == ["Done: hello"]
    await clock.advance(35)
    assert chat.texts() == ["Done: hello", "Done: hello"]
    assert warnings(logs) == ["degraded", "cannot read history, so may post twice"]


async def test_a_reply_to_a_deleted_channel_is_dropped_and_blocks_nothing(hub, chat, runner, logs):
    await chat.say("slow", place=RANDOM)
    chat.channels.remove(RANDOM)
    await runner.last.finish(files=(CHART,))
    await chat.say("hello")
    assert (chat.texts(), unsent(hub)) == (["Done: hello"], 0)
    assert set(warnings(logs)) == {"delivery ended"}


@pytest.mark.parametrize(("error", "seconds"), [(Refused("not allowed"), 0), (KeyError("bug"), 61)])
async def test_a_post_whose_notice_fails_too_does_not_hold_up_the_next(chat, clock, error, seconds):
    chat.faults.spoil("send", error, lambda post: post.text != "Done: two" and post.notify)
    await chat.say("one")
    await chat.say("two")
    await clock.advance(seconds)
    assert chat.texts() == ["Done: two"]


async def test_a_very_long_answer_is_its_opening_and_a_file(chat, runner):
    runner.outcome = {"text": LONG, "files": (CHART,)}
    await chat.say("write it")
    opening, whole, chart = chat.posts()
    assert (opening.text, opening.footer) == (OPENING, "Continues in answer.md · claude · 0.0 s")
    assert (whole.file, chart.file) == (File("answer.md", LONG.encode(), "text/markdown"), CHART)


async def test_a_very_long_notice_is_its_opening_and_a_file(chat, runner):
    await chat.say("slow")
    await runner.last.show(notices=(LONG,))
    assert (chat.texts(), chat.last.file.data) == ([OPENING, ""], LONG.encode())


async def test_a_long_answer_arrives_whole_when_files_may_not_be_uploaded(chat, runner):
    runner.outcome = {"text": LONG}
    chat.faults.fail("send", Refused("a scope is missing"), skip=1)
    await chat.say("write it")
    opening, *rest = chat.texts()
    assert opening == OPENING
    assert "".join(rest) == f"Could not attach `answer.md`: a scope is missing\n\n{LONG}"


async def test_any_other_refused_file_is_only_named(chat, runner):
    runner.outcome = {"files": (CHART,)}
    chat.faults.fail("send", Refused("a scope is missing"), skip=1)
    await chat.say("send it")
    assert chat.texts()[1:] == ["Could not attach `chart.png`: a scope is missing"]


async def test_a_file_that_keeps_failing_is_given_up(chat, clock, runner):
    runner.outcome = {"files": (CHART,)}
    chat.faults.spoil("send", OUTAGE, lambda post: post.file)
    await chat.say("send it")
    await clock.advance(95)
    assert chat.texts() == ["Done: send it", "Could not attach `chart.png`: server error"]


async def test_secrets_are_masked_in_text_titles_and_the_file_of_a_long_answer(chat, runner):
    await chat.say("slow a-configured-key")
    await runner.last.show(notices=("It is a-configured-key.",))
    assert (chat.last.text, chat.last.title) == ("It is [secret].", "slow [secret]")
    await runner.last.finish(f"{LONG} a-configured-key")
    assert chat.last.file.data == f"{LONG} [secret]".encode()


async def test_half_a_surrogate_pair_does_not_stop_an_answer(chat, runner):
    runner.outcome = {"text": "Smile \ud83d"}
    assert await chat.ask("hello") == "Smile \ufffd"


@pytest.mark.parametrize("how", ["a lost response", "a crash"])
async def test_a_card_that_was_found_in_history_can_still_be_closed(hub, chat, clock, runner, how):
    runner.survives_restart = True
    if how == "a crash":
        chat.faults.hang("send", times=1, after_effect=True)
        card = await open_card(chat, runner)
        await hub.crash_and_restart()
    else:
        chat.faults.fail("send", OUTAGE, after_effect=True)
        card = await open_card(chat, runner)
    await chat.press(card, "Allow")
    await clock.advance(1)
    assert (chat.posts(), card.footer, card.buttons) == ([card], "Allowed by alice", [])


async def test_an_edit_outlives_a_crash(hub, chat, runner):
    runner.survives_restart = True
    card = await open_card(chat, runner)
    chat.faults.hang("edit", times=1)
    await chat.press(card, "Deny")
    await hub.crash_and_restart()
    assert (card.footer, card.buttons) == ("Denied by alice", [])


@pytest.mark.parametrize(("failures", "footer"), [(4, "Allowed by alice"), (ALWAYS, HOW_TO_DENY)])
async def test_the_answer_goes_whether_or_not_the_edit_before_it_works(
    chat, clock, runner, failures, footer
):
    card = await open_card(chat, runner)
    chat.faults.fail("edit", OUTAGE, times=failures)
    await chat.press(card, "Allow")
    await runner.last.finish()
    await clock.advance(8)
    assert (card.footer, chat.texts()[1:]) == (footer, ["Done: slow"])


async def test_a_card_that_was_deleted_or_never_posted_holds_up_no_answer(hub, chat, runner):
    await chat.delete(await open_card(chat, runner))
    chat.faults.fail("send", Refused("it is not allowed"), times=ALWAYS)
    await runner.last.ask(command("touch b"))
    await chat.faults.mend()
    await runner.last.finish()
    assert (chat.texts(), unsent(hub)) == (["Done: slow"], 0)


@pytest.mark.parametrize("method", ["find", "edit"])
async def test_a_revoked_token_ends_the_hub_and_the_delivery_is_kept(
    hub, chat, clock, runner, method
):
    chat.faults.fail("send", OUTAGE)
    chat.faults.fail(method, Fatal("the token was revoked"))
    await chat.say("slow")
    await runner.last.ask(command("touch a"))
    await runner.last.finish()
    await clock.advance(1)
    with pytest.raises(Fatal, match="revoked"):
        await hub.exited()
    await hub.start()
    assert [post.buttons for post in chat.posts()] == [[], []]
