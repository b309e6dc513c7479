"""A caller whose callbacks block holds up only its own call."""

import asyncio
from dataclasses import replace

import pytest

from backends.agents.acp.spec import SPEC
from backends.cli.live.adapter import LiveAdapter
from backends.types import Access, TextDelta, ToolState, TurnRequest
from tests.backends import rigs
from tests.backends.harness import ALLOW, on, stop, until
from tests.standins import acp_agent


class Caller:
    """Its `on_event` blocks at the first event of this kind, until it may go on."""

    def __init__(self, blocks_at):
        self.heard = []
        self.is_blocked = False
        self.may_go_on = asyncio.Event()
        self._blocks_at = blocks_at

    def start(self, agent, prompt):
        request = TurnRequest(
            prompt=f"alice: {prompt}", directory=agent.directory, access=Access.FULL
        )
        return asyncio.create_task(agent.adapter.execute(request, self.on_event, self.authorize))

    async def on_event(self, event):
        if isinstance(event, self._blocks_at):
            self.is_blocked = True
            await self.may_go_on.wait()
        self.heard.append(event)

    async def authorize(self, subject):
        self.heard.append("asked")
        return ALLOW

    def text(self):
        return "".join(event.text for event in self.heard if isinstance(event, TextDelta))


@pytest.fixture
async def shared(harness):
    """The scripted ACP agent, with all of its sessions in one process."""
    agent = harness("acp", scripted=True)
    config = rigs.config("acp", agent.home, agent.model.url, True, acp_command=acp_agent.COMMAND)
    agent.adapter = LiveAdapter(replace(SPEC, live=replace(SPEC.live, shared=True)), config)
    yield agent
    await agent.adapter.close()


async def check_that_other_sessions_go_on(agent):
    caller = Caller(blocks_at=TextDelta)
    blocked = caller.start(agent, "PING-1")
    await until(lambda: caller.is_blocked, blocked)
    assert (await agent.answer("PING-2")).response_text == "ECHO-2"
    assert not blocked.done()
    caller.may_go_on.set()
    assert ((await blocked).response_text, caller.text()) == ("ECHO-1", "ECHO-1")


async def test_the_other_sessions_of_a_process_go_on(shared):
    await check_that_other_sessions_go_on(shared)


@on([("codex", "live"), ("opencode", "live")])
async def test_the_other_sessions_of_a_real_agent_go_on(agent):
    await check_that_other_sessions_go_on(agent)


async def test_a_callback_that_fails_ends_only_its_own_call(shared):
    class Failing(Caller):
        async def on_event(self, event):
            if isinstance(event, TextDelta):
                raise RuntimeError("the caller's bug")

    waiting = shared.start("TWICE", decide=lambda subject: decision)
    decision = asyncio.Future()
    await until(lambda: len(shared.asked) == 2, waiting)
    with pytest.raises(RuntimeError, match="the caller's bug"):
        await Failing(TextDelta).start(shared, "PING-1")
    decision.set_result(ALLOW)
    assert not (await waiting).is_error


async def test_a_request_comes_after_the_events_before_it(shared):
    caller = Caller(blocks_at=ToolState)
    call = caller.start(shared, "ALWAYS")
    await until(lambda: caller.is_blocked, call)
    await shared.answer("PING-2")
    assert "asked" not in caller.heard
    caller.may_go_on.set()
    await call
    assert isinstance(caller.heard[caller.heard.index("asked") - 1], ToolState)


async def test_a_blocked_call_can_be_stopped_and_its_process_serves_on(shared):
    caller = Caller(blocks_at=ToolState)
    call = caller.start(shared, "TWICE")
    await until(lambda: caller.is_blocked, call)
    await stop(call)
    assert "asked" not in caller.heard
    assert "TWICE" in (await shared.answer("HEARD")).response_text


FLOOD = """
for n in range(20_000):
    send(type='stream_event', event={'delta': {'type': 'text_delta', 'text': f'{n:99} '}})
open('written', 'w').close()
say('done')
"""


async def test_text_that_waits_for_a_blocked_caller_is_bounded(unruly):
    agent, caller = unruly(), Caller(blocks_at=TextDelta)
    call = caller.start(agent, FLOOD)
    await until((agent.directory / "written").exists, call)
    caller.may_go_on.set()
    assert (await call).response_text == "done"
    assert len(caller.text()) < 500_000
    assert caller.text().endswith(" 19999 ")


async def test_a_caller_that_keeps_up_gets_all_of_a_burst(unruly):
    agent = unruly()
    await agent.answer(FLOOD)
    assert [int(delta.text) for delta in agent.seen(TextDelta)] == list(range(20_000))
