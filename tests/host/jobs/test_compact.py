"""`!compact`, and how full a session's context is."""

from dataclasses import replace

from backends.types import Access, BackendEventResult, Capabilities, ContextFill, ErrorKind
from gateway.model.runner import AgentSession, Exchange, Job
from tests.host.scripted import CAPABLE, Scripted, finish, spec

HISTORY = (Exchange(1, "alice", "first ask", "first answer"), Exchange(2, "bob", "next", "more"))
OLD = AgentSession("claude", "old", 1, ContextFill(90_000, 100_000))
COMPACTS = replace(CAPABLE, compact=True)


def compact(**fields):
    return spec("", job=Job.COMPACT, **{"history": HISTORY, "sessions": (OLD,), **fields})


def failure(kind):
    return BackendEventResult("it failed", None, True, kind)


async def test_the_fill_is_kept_with_its_session_until_a_turn_reports_another(host):
    fuller = BackendEventResult("ok", "old", context=ContextFill(95_000, 100_000))
    runner = await host(Scripted("ok", fuller, failure(ErrorKind.SESSION_LOST), "ok"))
    fills = [(await finish(runner, spec(sessions=(OLD,)))).session.context for _ in range(3)]
    assert fills == [OLD.context, fuller.context, None]


async def test_an_agent_that_can_compacts_its_session_in_place(host):
    agent = Scripted("", capabilities=COMPACTS)
    outcome = await finish(await host(agent), compact())
    [request] = agent.requests
    assert (request.compact, request.session_id) == (True, "old")
    assert outcome.session == AgentSession("claude", "old", 1)  # it has still missed the second
    assert (outcome.is_error, len(outcome.charges)) == (False, 1)
    assert outcome.text.startswith("Compacted")


async def test_any_other_starts_a_new_session_from_its_summary(host):
    agent = Scripted("We chose SQLite.", "Ready.")
    outcome = await finish(await host(agent), compact())
    summarise, seed = agent.requests
    assert (summarise.session_id, summarise.compact, seed.session_id) == ("old", False, None)
    assert {summarise.access, seed.access} == {Access.READ_ONLY}
    assert "> bob: next" in summarise.prompt
    assert "> We chose SQLite." in seed.prompt and "first ask" not in seed.prompt
    assert outcome.session == AgentSession("claude", "claude-2", 2)
    assert "new session" in outcome.text


async def test_a_session_that_cannot_be_compacted_in_place_is_summarised(host):
    agent = Scripted(failure(ErrorKind.FAILED), "We chose SQLite.", "Ready.", capabilities=COMPACTS)
    outcome = await finish(await host(agent), compact())
    assert (outcome.is_error, outcome.session.id) == (False, "claude-3")


async def test_a_session_too_full_to_summarise_is_summarised_from_the_recap(host):
    too_full = replace(failure(ErrorKind.FAILED), rejected=True)
    agent = Scripted(too_full, "We chose SQLite.", "Ready.")
    outcome = await finish(await host(agent), compact())
    assert "first ask" in agent.requests[1].prompt
    assert (outcome.is_error, outcome.session.id) == (False, "claude-3")


async def test_what_a_person_wants_kept_goes_into_the_request_for_a_summary(host):
    agent = Scripted("We chose SQLite.", "Ready.", capabilities=COMPACTS)
    await finish(await host(agent), replace(compact(), text="keep the schema"))
    assert "keep the schema" in agent.requests[0].prompt


async def test_a_failure_at_any_step_keeps_the_old_session(host):
    limited = failure(ErrorKind.RATE_LIMIT)
    agents = [
        Scripted(limited, capabilities=COMPACTS),
        Scripted(limited),
        Scripted("We chose SQLite.", limited),
        Scripted(" "),
        Scripted(*[replace(failure(ErrorKind.FAILED), rejected=True)] * 2),
    ]
    for agent in agents:
        runner = await host(agent, Scripted(name="codex"))
        outcome = await finish(runner, compact(fallbacks=("codex",)))
        assert (outcome.is_error, outcome.session, outcome.lost_sessions) == (True, None, ())
        assert outcome.text.startswith("Nothing was compacted") and not agent.steps


async def test_without_a_session_no_agent_is_called(host):
    stateless = Scripted(name="codex", capabilities=Capabilities())
    runner = await host(Scripted(), stateless)
    for turn in (compact(sessions=()), compact(backend="codex")):
        outcome = await finish(runner, turn)
        assert "nothing to compact" in outcome.text and not outcome.charges
