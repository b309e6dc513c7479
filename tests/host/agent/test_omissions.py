"""No message or image leaves a conversation failing for good."""

from dataclasses import replace

from backends.types import BackendEventResult, ErrorKind, SessionStarted, ToolStatus
from gateway.model.runner import AgentSession, Exchange, File, Quote
from tests.host.scripted import (
    Scripted,
    bash,
    finish,
    is_hanging,
    outcome_of,
    spec,
    then_hang,
    until,
)

HISTORY = (Exchange(1, "alice", "first ask", "first answer"),)
OLD = AgentSession("claude", "old", 1)
KNOWN = {"history": HISTORY, "sessions": (OLD,)}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
FILES = (File("shot.png", PNG, "image/png"), File("notes.txt", b"notes", "text/plain"))
REJECTED = BackendEventResult("400: not taken", None, True, ErrorKind.FAILED, rejected=True)


class Picky(Scripted):
    """Its server refuses whatever holds the poison. Like a CLI, it may keep what was refused."""

    def __init__(self, poison, remembers=False):
        super().__init__()
        self.poison, self.remembers, self.spoiled = poison, remembers, set()

    async def execute(self, request, on_event, authorize):
        self.requests.append(request)
        session = request.session_id or f"new-{len(self.requests)}"
        await on_event(SessionStarted(session))
        if self.poison not in request.prompt and session not in self.spoiled:
            return BackendEventResult("ok", session)
        if self.remembers:
            self.spoiled.add(session)
        return replace(REJECTED, session_id=session)


async def test_a_refused_image_is_left_out_and_the_rest_is_kept(host):
    agent = Picky("shot.png")
    turn = spec(files=FILES, context=(Quote("bob", "it broke"),), **KNOWN)
    outcome = await finish(await host(agent), turn)
    assert (outcome.text, outcome.is_error, outcome.session.id) == ("ok", False, "old")
    _, second = agent.requests
    assert [each.path.name for each in second.attachments] == ["2-notes.txt"]
    assert "it broke" in second.prompt and "image" in second.prompt
    [notice] = outcome.notices
    assert "image" in notice and "400: not taken" in notice and "session" not in notice


async def test_a_refused_quotation_is_left_out(host):
    agent = Picky("poison")
    outcome = await finish(await host(agent), spec(context=(Quote("bob", "poison"),), **KNOWN))
    assert (outcome.text, outcome.session.id, len(agent.requests)) == ("ok", "old", 2)
    assert "earlier messages" in outcome.notices[0]


async def test_a_session_that_keeps_what_was_refused_gives_way_to_one_with_a_recap(host):
    agent = Picky("shot.png", remembers=True)
    outcome = await finish(await host(agent), spec(files=FILES, **KNOWN))
    assert [request.session_id for request in agent.requests] == ["old", "old", None]
    assert "first answer" in agent.requests[-1].prompt
    assert (outcome.text, outcome.session) == ("ok", AgentSession("claude", "new-3", 1))
    assert "image" in outcome.notices[0] and "new session" in outcome.notices[0]


async def test_a_recap_that_is_refused_too_is_left_out(host):
    agent = Picky("first ask")
    agent.spoiled.add("old")
    outcome = await finish(await host(agent), spec(**KNOWN))
    assert (outcome.text, agent.requests[-1].prompt) == ("ok", "alice: go")


async def test_a_message_that_is_refused_in_every_form_costs_no_session(host):
    agent = Picky("poison")
    outcome = await finish(await host(agent), spec("poison", **KNOWN))
    assert (outcome.is_error, outcome.rejected, outcome.notices) == (True, True, ())
    assert "> 400: not taken" in outcome.text and "left out" in outcome.text
    assert (outcome.session, outcome.lost_sessions) == (OLD, ())
    assert not any(charge.usage.total_tokens for charge in outcome.charges)


async def test_a_refused_first_message_is_sent_once_and_leaves_no_session(host):
    agent = Picky("poison", remembers=True)
    outcome = await finish(await host(agent), spec("poison"))
    assert (len(agent.requests), outcome.rejected) == (1, True)
    assert (outcome.session, outcome.lost_sessions) == (None, ("claude",))


async def test_the_next_try_hears_what_ran_before_the_refusal(host):
    async def deploys(request, on_event, authorize):
        await on_event(replace(bash("1", "make deploy"), status=ToolStatus.DONE))
        return REJECTED

    agent = Scripted(deploys, "ok")
    assert (await finish(await host(agent), spec())).text == "ok"
    assert agent.requests[1].session_id is None
    assert "Bash (done): make deploy" in agent.requests[1].prompt


async def test_a_try_that_is_stopped_still_says_what_it_left_out(host):
    runner, turn = await host(Scripted(REJECTED, then_hang())), spec(**KNOWN)
    await runner.start(turn)
    await until(runner, turn, is_hanging)
    await runner.cancel(turn.run_id)
    assert "new session" in (await outcome_of(runner, turn)).notices[0]


async def test_a_try_that_fails_for_another_reason_before_any_work_costs_no_session(host):
    overloaded = BackendEventResult("529", "new", True, ErrorKind.UNAVAILABLE)
    outcome = await finish(await host(Scripted(REJECTED, overloaded)), spec(**KNOWN))
    assert outcome.text.endswith("> 529")
    assert (outcome.session, outcome.notices) == (OLD, ())


async def test_a_message_that_the_agent_worked_on_is_tried_once_more_and_stays_known(host):
    async def pushes(request, on_event, authorize):
        await on_event(replace(bash("1", "git push"), status=ToolStatus.DONE))
        return REJECTED

    agent = Scripted(*[pushes] * 5)
    outcome = await finish(await host(agent), spec(files=FILES, **KNOWN))
    assert (outcome.is_error, outcome.rejected) == (True, False)
    assert [request.session_id for request in agent.requests] == ["old", None]
    assert "new session" in outcome.notices[0]


async def test_any_error_that_comes_twice_running_tries_a_new_session(host):
    def broken(line):
        return BackendEventResult(f"Bad transcript (req_{line})", "old", True, ErrorKind.FAILED)

    agent = Scripted(broken(1), broken(2), "ok")
    runner = await host(agent)
    first = await finish(runner, spec(**KNOWN))
    assert (first.is_error, len(agent.requests)) == (True, 1)
    history = (*HISTORY, Exchange(2, "alice", "go", first.text))
    second = await finish(runner, spec(history=history, sessions=(replace(OLD, seen=2),)))
    assert (second.text, agent.requests[-1].session_id) == ("ok", None)


async def test_a_turn_fails_rather_than_go_on_without_its_cause(host):
    agent = Picky("poison")
    turn = spec(context=(Quote("Alert", "poison", is_cause=True),), **KNOWN)
    assert (await finish(await host(agent), turn)).is_error
    assert all("poison" in request.prompt for request in agent.requests)


async def test_the_cause_stays_when_other_quotations_are_left_out(host):
    agent = Picky("poison")
    quotes = (Quote("bob", "poison"), Quote("Alert", "db1 is down", is_cause=True))
    assert (await finish(await host(agent), spec(context=quotes))).text == "ok"
    assert "db1 is down" in agent.requests[-1].prompt
