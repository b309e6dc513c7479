"""Two platforms, of which the second is in trouble."""

import pytest

from gateway.model.chat_errors import ChatError, Fatal, Refused, RetryLater
from tests.hub.harness.chat import Chat
from tests.hub.harness.clock import HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.platform import MemoryPlatform

OUTAGE = ChatError("HTTP 503")
REVOKED = Fatal("The token was revoked.")


@pytest.fixture
def other(hub, clock, monkeypatch):
    async def login(platform):
        async with platform._call("login"):
            pass

    monkeypatch.setattr(MemoryPlatform, "login", login)
    hub.chats.append(Chat(clock, "other", first_id=1000))
    return hub.chats[-1]


def troubles(hub):
    return dict(hub.sql("SELECT subject, detail FROM troubles WHERE kind = 'platform'"))


@pytest.mark.parametrize("error", [OUTAGE, Refused("HTTP 403"), KeyError("user_id"), REVOKED])
async def test_a_login_that_fails_is_reported_and_tried_until_it_works(
    hub, chat, other, clock, error
):
    other.faults.fail("login", error, times=ALWAYS)
    await hub.start()
    other.write("meanwhile")
    assert await chat.ask("hello") == "Done: hello"
    await clock.advance(10 * MINUTE)
    assert list(troubles(hub)) == ["other"] and str(error) in troubles(hub)["other"]
    assert len(other.faults.times_of("login")) < 30
    assert {call.method for call in other.faults.calls} == {"login"}

    await other.faults.mend()
    await clock.advance(6 * MINUTE)
    assert other.texts() == ["Done: meanwhile"]
    assert troubles(hub) == {}


async def test_a_login_that_hangs_delays_nobody_else(hub, chat, other, clock):
    hub.chats.reverse()
    other.faults.hang("login")
    await hub.start()
    assert await chat.ask("hello") == "Done: hello"
    await clock.advance(MINUTE)
    assert list(troubles(hub)) == ["other"]


async def test_a_login_waits_as_long_as_it_is_told(hub, other, clock):
    other.faults.fail("login", RetryLater(100))
    await hub.start()
    await clock.advance(2 * MINUTE)
    assert other.faults.times_of("login") == [0, 100]


async def test_the_only_platform_is_waited_for_in_an_outage(hub, chat, other, clock):
    hub.chats.remove(chat)
    other.faults.fail("login", OUTAGE, times=20)
    await hub.start()
    await clock.advance(10 * MINUTE)
    assert await other.ask("hello") == "Done: hello"


async def test_what_was_stored_goes_out_as_soon_as_a_slow_login_is_through(hub, other, clock):
    other.faults.hang("send")
    await hub.start()
    await other.say("hello")
    await hub.crash()
    await other.faults.mend()
    other.faults.hang("login")
    await hub.start()
    await clock.advance(2)
    await other.faults.mend()
    assert other.texts() == ["Done: hello"]


@pytest.mark.parametrize("method", ["person", "react", "send"])
async def test_a_revoked_token_ends_one_platform_and_its_answer_comes_with_a_new_token(
    hub, chat, other, clock, method
):
    await hub.start()
    other.faults.fail(method, REVOKED, times=ALWAYS)
    other.faults.fail("login", REVOKED, times=ALWAYS)
    await other.say("before")
    await clock.advance(1)
    assert other.connection is None
    assert "The token was revoked." in troubles(hub)["other"]
    assert await chat.ask("hello") == "Done: hello"

    await hub.stop()
    await other.faults.mend()
    await hub.start()
    assert other.texts() == ["Done: before"]
    assert troubles(hub) == {}


async def test_a_stop_does_not_wait_for_posts_that_cannot_go_out(hub, other):
    await hub.start()
    other.faults.fail("send", REVOKED)
    await other.say("hello")
    await hub.begin_to_stop()
    assert not hub.running
    assert hub.sql("SELECT count(*) FROM outbox WHERE message_id IS NULL") == [(1,)]


async def test_a_stop_still_waits_for_the_posts_of_the_other_platform(hub, chat, other, clock):
    other.faults.fail("login", REVOKED)
    await hub.start()
    chat.faults.fail("send", RetryLater(2))
    await chat.say("hello")
    await hub.stop()
    assert chat.texts() == ["Done: hello"]


async def test_the_hub_ends_when_every_platform_has_failed_for_good(hub, chat, other, clock):
    other.faults.fail("login", Fatal("The other token is wrong."), times=ALWAYS)
    await hub.start()
    await clock.leap(HOUR)
    chat.faults.fail("person", REVOKED)
    await chat.say("hello")
    with pytest.raises(Fatal, match=r"The token was revoked\.\nThe other token is wrong\."):
        await hub.exited()


async def test_a_listener_that_crashes_is_started_again_ever_more_slowly(hub, chat, other, clock):
    other.faults.fail("listen", ExceptionGroup("events", [TypeError("a bug")]), times=ALWAYS)
    await hub.start()
    other.write("meanwhile")
    assert await chat.ask("hello") == "Done: hello"
    await clock.advance(10 * MINUTE)
    assert list(troubles(hub)) == ["other"]
    assert len(other.faults.times_of("listen")) < 30
    assert len(other.faults.times_of("login")) == 1

    await other.faults.mend()
    await clock.advance(MINUTE)
    assert other.texts() == ["Done: meanwhile"]
    assert troubles(hub) == {}


async def test_a_connection_that_stays_lost_is_reported_but_not_a_short_gap(hub, other, clock):
    await hub.start()
    other.disconnect()
    await clock.advance(10)
    assert troubles(hub) == {}
    await clock.advance(MINUTE)
    assert list(troubles(hub)) == ["other"]
    await other.reconnect()
    await clock.advance(1)
    assert troubles(hub) == {}
