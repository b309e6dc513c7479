"""What OPS_CHANNEL hears."""

import pytest

from backends.types import BackendEventResult, ErrorKind, ToolStatus
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Detour
from gateway.model.runner import Login, ToolRecord
from tests.hub.harness.agent import ScriptedAgent
from tests.hub.harness.chat import BOB, DM, GENERAL, RANDOM, Chat
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command, cost

OPS = Place("chat", "COPS")
REFUSED = Login("claude", "Bad key, for the request: the secret plan")
LIMITED = Login("claude", is_rate_limited=True)
WORKS = Login("claude")


@pytest.fixture
def start(hub, chat):
    chat.channels.append(OPS)
    return lambda **settings: hub.start(ops_channel=OPS.channel, **settings)


@pytest.mark.parametrize(("fault", "words"), [(REFUSED, "was refused"), (LIMITED, "usage limit")])
async def test_once_for_each_episode(hub, chat, clock, runner, start, fault, words):
    async def turn_sees(login):
        runner.outcome = {"logins": (login,)}
        await chat.say("the secret plan", place=DM)
        await clock.advance(5)

    await start()
    for login in (fault, fault, WORKS, fault):
        await turn_sees(login)
    await hub.crash_and_restart()
    await clock.leap(2 * HOUR)
    await turn_sees(fault)
    (told,) = chat.texts(OPS)
    assert words in told and "claude" in told and "secret" not in told

    await turn_sees(WORKS)
    await clock.leap(2 * HOUR)
    await turn_sees(fault)
    assert chat.texts(OPS) == [told, told]


async def test_a_quota_that_a_fallback_hides(hub, chat, agent, start):
    async def is_limited(request, on_event, authorize):
        return BackendEventResult("No more.", is_error=True, error_kind=ErrorKind.RATE_LIMIT)

    agent.execute = is_limited
    hub.other_agents = [codex := ScriptedAgent()]
    codex.name = "codex"
    await start(backend_fallbacks="codex")
    await chat.say("hello")
    assert chat.texts(GENERAL)[-1] == "Done: hello"
    assert chat.texts(OPS) == ["**claude has reached a usage limit.**"]


async def test_each_budget_once_a_day(hub, chat, clock, runner, start):
    runner.outcome = {"charges": cost(1.0)}
    await start(budget_user_daily_usd=1, budget_daily_usd=2)
    await chat.say("one")
    await hub.crash_and_restart()
    await chat.say("two")
    await chat.say("three", by=BOB, place=RANDOM)
    await clock.leap(DAY)
    await chat.say("four", place=DM)
    whose = [text.split(" of ")[1].split(" is ")[0] for text in chat.texts(OPS)]
    assert whose == ["user `UALICE`", "this install", "user `UBOB1`", "user `UALICE`"]


async def test_the_other_platform_is_reported_once(hub, chat, clock, start):
    hub.chats.append(other := Chat(clock, "other", first_id=1000))
    other.faults.fail("listen", ChatError("HTTP 503"), times=ALWAYS)
    await start()
    for _ in range(3):
        await clock.advance(5)
        await hub.crash_and_restart()
    (told,) = chat.texts(OPS)
    assert "Other failed" in told and "HTTP 503" in told


async def test_its_own_platform_is_reported_once_it_is_back(chat, clock, start):
    await start()
    for _ in range(2):
        chat.disconnect()
        chat.faults.fail("send", ChatError("HTTP 503"), times=ALWAYS)
        await clock.advance(MINUTE)
        await chat.faults.mend()
        await chat.reconnect()
        await clock.advance(MINUTE)
    (told,) = chat.texts(OPS)
    assert "Chat failed on 15 Jan at 12:00 UTC" in told


async def test_a_restart_gets_one_message_or_none(hub, chat, clock, runner, start):
    await start()
    await chat.say("hello")
    await hub.restart()
    await clock.advance(10)
    assert not chat.posts(OPS)

    await chat.say("slow and secret", place=DM)
    deploying = command("deploy secret", status=ToolStatus.RUNNING)
    await runner.last.show(tools=(ToolRecord(deploying, "allowed"),))
    await chat.say("slow one")
    await chat.say("slow two", place=RANDOM)
    await hub.crash_and_restart()
    await clock.advance(10)
    (told,) = chat.texts(OPS)
    assert "resumed: 2" in told and "Of the turns that it interrupted:" in told
    assert "`Continue`: 1" in told and DM.channel in told
    assert "secret" not in told


async def test_a_crash_loop_is_named_and_then_left_out(hub, chat, clock, start):
    async def crash_at_work():
        await chat.say("slow")
        await hub.crash_and_restart()
        await clock.advance(6)

    await start()
    for _ in range(6):
        await crash_at_work()
    assert ["keeps restarting" in text for text in chat.texts(OPS)] == [False, False, True]
    await clock.leap(2 * HOUR)
    await crash_at_work()
    assert len(chat.posts(OPS)) == 4


@pytest.mark.parametrize("is_gone", [True, False])
async def test_a_channel_that_takes_no_posts_harms_nothing(
    hub, chat, clock, runner, start, is_gone
):
    if is_gone:
        chat.channels.remove(OPS)
    else:
        chat.closed_places[OPS] = Detour.DM
    runner.outcome = {"logins": (REFUSED,)}
    await start()
    await chat.say("hello")
    await clock.advance(2 * MINUTE)
    tries = len(chat.faults.times_of("send", OPS))
    await clock.advance(2 * MINUTE)
    assert 0 < tries == len(chat.faults.times_of("send", OPS))
    assert chat.texts() == ["Done: hello"] and hub.sql("SELECT * FROM outbox") == []
