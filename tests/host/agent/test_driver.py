"""Sessions, recaps, fail-over and spend."""

import asyncio
from dataclasses import replace

import pytest

from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ErrorKind,
    Note,
    Retrying,
    Spent,
    TextDelta,
    ToolStatus,
    Usage,
)
from gateway.model.runner import AgentSession, Exchange, Quote, ToolRecord
from tests.host.scripted import (
    CAPABLE,
    Scripted,
    bash,
    finish,
    is_hanging,
    outcome_of,
    spec,
    then_hang,
    until,
)

HISTORY = (Exchange(1, "alice", "first ask", "first answer"), Exchange(2, "bob", "next", "more"))
TIMED_OUT = "**claude ran out of time.** Ask it to continue.\n\n> it failed"
FINDINGS = "1. The lock is never released.\n2. The retry has no limit."
KNOWN = {"history": HISTORY, "sessions": (AgentSession("claude", "old", 2),)}


def failure(kind, text="it failed"):
    return BackendEventResult(text, None, True, kind)


def emitting(*events, answer="done"):
    async def step(request, on_event, authorize):
        for event in events:
            await on_event(event)
            await asyncio.sleep(0)
        return answer

    return step


async def test_a_current_session_gets_the_context_and_the_request_alone(host):
    agent = Scripted("ok")
    await finish(await host(agent), spec("fix this", context=(Quote("bob", "it broke"),), **KNOWN))
    [request] = agent.requests
    assert request.session_id == "old"
    assert request.prompt.endswith("> bob: it broke\nEnd of quotation.\n\nalice: fix this")
    assert "first ask" not in request.prompt


async def test_a_session_that_is_behind_is_told_what_it_missed(host):
    agent, behind = Scripted("ok"), (AgentSession("claude", "old", 1),)
    outcome = await finish(await host(agent), spec(history=HISTORY, sessions=behind))
    assert "> bob: next" in agent.requests[0].prompt
    assert "first ask" not in agent.requests[0].prompt
    assert outcome.session == AgentSession("claude", "old", 2)


async def test_a_stateless_backend_runs_on_a_recap(host):
    agent = Scripted("ok", capabilities=Capabilities())
    outcome = await finish(await host(agent), spec(**KNOWN))
    assert "first answer" in agent.requests[0].prompt
    assert agent.requests[0].session_id is outcome.session is None


async def test_a_lost_session_is_replaced_with_a_recap_and_a_notice(host):
    agent = Scripted(failure(ErrorKind.SESSION_LOST), "ok")
    outcome = await finish(await host(agent), spec(**KNOWN))
    assert [request.session_id for request in agent.requests] == ["old", None]
    assert "first answer" in agent.requests[1].prompt
    assert (outcome.text, outcome.lost_sessions) == ("ok", ("claude",))
    assert (outcome.session.id, len(outcome.notices), len(outcome.charges)) == ("claude-2", 1, 2)


async def test_a_lost_session_is_retried_once_only(host):
    agent = Scripted(*[failure(ErrorKind.SESSION_LOST)] * 3)
    assert (await finish(await host(agent), spec(**KNOWN))).is_error
    assert len(agent.requests) == 2


@pytest.mark.parametrize("kind", [ErrorKind.UNAVAILABLE, ErrorKind.RATE_LIMIT, ErrorKind.MAX_TURNS])
async def test_other_errors_keep_the_session(host, kind):
    outcome = await finish(await host(Scripted(failure(kind, "resets at 5pm"))), spec(**KNOWN))
    assert outcome.error_kind is kind and outcome.text.endswith("\n\n> resets at 5pm")
    assert (outcome.session.id, outcome.lost_sessions) == ("old", ())


async def test_a_fallback_takes_over_and_hears_what_ran(host):
    ran = replace(bash("1", "make deploy"), status=ToolStatus.DONE)
    main = Scripted(then_hang(emitting(ran, Retrying(ErrorKind.RATE_LIMIT, "resets at 5pm"))))
    spare = Scripted(emitting(replace(ran, command="ls"), answer="took over"), name="codex")
    turn = spec(fallbacks=("codex",), model="only-for-claude", access=Access.ASK, **KNOWN)
    outcome = await finish(await host(main, spare), turn)
    [request] = spare.requests
    assert (request.access, request.model, request.session_id) == (Access.ASK, None, None)
    assert "Bash (done): make deploy" in request.prompt and "first answer" in request.prompt
    assert (outcome.text, outcome.backend, outcome.session.backend) == ("took over", *["codex"] * 2)
    assert "resets at 5pm" in outcome.notices[0]
    assert [charge.backend for charge in outcome.charges] == ["claude", "codex"]
    assert [r.call.command for r in outcome.tools if r.call.command] == ["make deploy", "ls"]


async def test_passing_server_errors_are_not_an_outage_but_three_in_a_row_are(host):
    error, sign = Retrying(ErrorKind.UNAVAILABLE, "500"), TextDelta("still here")
    main = Scripted(emitting(error, sign, error, error, sign), then_hang(emitting(*[error] * 3)))
    runner = await host(main, Scripted("took over", name="codex"))
    assert (await finish(runner, spec(fallbacks=("codex",)))).backend == "claude"
    assert (await finish(runner, spec(fallbacks=("codex",)))).backend == "codex"


async def test_a_fallback_that_cannot_ask_or_is_missing_is_skipped(host):
    reckless = Scripted("no", name="cursor", capabilities=replace(CAPABLE, approvals=False))
    runner = await host(Scripted(failure(ErrorKind.AUTH)), reckless, Scripted("ok", name="codex"))
    turn = spec(fallbacks=("cursor", "nonesuch", "codex"), access=Access.ASK)
    outcome = await finish(runner, turn)
    assert (outcome.backend, reckless.requests) == ("codex", [])
    assert [notice.split()[0] for notice in outcome.notices] == ["cursor", "nonesuch", "claude"]
    assert "so codex is taking over" in outcome.notices[-1]


async def test_access_that_a_backend_cannot_hold_is_refused_before_any_work(host):
    agent = Scripted("ran", capabilities=replace(CAPABLE, no_tools=False))
    outcome = await finish(await host(agent), spec(access=Access.NONE))
    assert (outcome.is_error, outcome.charges, agent.requests) == (True, (), [])


async def test_without_fallbacks_retries_make_one_notice(host):
    spare = Scripted("never", name="codex")
    main = Scripted(emitting(*[Retrying(ErrorKind.RATE_LIMIT, "resets at 5pm")] * 5))
    outcome = await finish(await host(main, spare), spec())
    assert (outcome.text, spare.requests) == ("done", [])
    assert ["resets at 5pm" in notice for notice in outcome.notices] == [True]


async def test_an_answer_that_mentions_a_rate_limit_triggers_nothing(host):
    runner = await host(Scripted("Add a rate limit, 429."), Scripted(name="codex"))
    outcome = await finish(runner, spec(fallbacks=("codex",)))
    assert (outcome.backend, outcome.notices, outcome.is_error) == ("claude", (), False)


async def test_a_resumed_turn_hears_what_ran_and_what_waited(host):
    done = ToolRecord(replace(bash("1", "make build"), status=ToolStatus.DONE), "allowed")
    agent, waiting = Scripted("ok"), ToolRecord(bash("2", "make deploy"), "waiting")
    await finish(await host(agent), spec("ship it", interrupted=(done, waiting), **KNOWN))
    text = agent.requests[0].prompt
    assert "(done): make build" in text and text.endswith("alice: ship it")
    assert "waiting for approval" in next(x for x in text.splitlines() if "make deploy" in x)


async def test_cost_is_the_backends_then_the_operators_then_the_published_one(host, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("backends: {claude: {prices: {own: {input: 2, output: 10}}}}")
    reports = [("own", 7.0), ("own", None), ("gpt-4o", 0.0), ("nobody-sells-this", 0.0)]
    usages = [Usage(prompt_tokens=10**6, model=model, cost_usd=cost) for model, cost in reports]
    agent = Scripted(*[BackendEventResult("ok", usage=usage) for usage in usages])
    runner = await host(agent, config_file=config)
    costs = [(await finish(runner, spec())).charges[0].usage.cost_usd for _ in reports]
    assert costs == [7.0, 2.0, 2.5, None]


async def test_a_turn_is_stopped_at_its_budget(host):
    spending = [Spent(Usage(prompt_tokens=5, cost_usd=cost)) for cost in (0.4, 1.2)]
    runner = await host(Scripted(then_hang(emitting(*spending))))
    outcome = await finish(runner, spec(budget_usd=1))
    assert outcome.is_error and "budget" in outcome.text
    assert [charge.usage.cost_usd for charge in outcome.charges] == [1.2]


async def test_an_answer_that_is_paid_for_is_not_thrown_away(host):
    runner = await host(Scripted(emitting(Spent(Usage(prompt_tokens=5, cost_usd=2)))))
    assert (await finish(runner, spec(budget_usd=1))).text == "done"


async def test_a_tier_picks_the_configured_model_and_a_name_wins(host, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("backends: {claude_code: {modelTiers: {cheap: {model: small}}}}")
    runner = await host(agent := Scripted("a", "b"), config_file=config)
    await finish(runner, spec(tier="cheap"))
    await finish(runner, spec(tier="cheap", model="named"))
    assert [request.model for request in agent.requests] == ["small", "named"]


async def test_a_note_is_for_the_thread_at_once_and_whole(host):
    long_note = "The migration drops a column. " * 500
    runner, turn = await host(Scripted(then_hang(emitting(Note(long_note))))), spec()
    await runner.start(turn)
    assert (await until(runner, turn, is_hanging)).notices == (long_note,)


async def test_a_backends_own_timeout_is_not_the_turns(host):
    async def impatient(request, on_event, authorize):
        raise TimeoutError("the index did not answer")

    outcome = await finish(await host(Scripted(impatient)), spec())
    assert outcome.error_kind is ErrorKind.FAILED
    assert "the index did not answer" in outcome.text


@pytest.mark.parametrize("ending", ["error", "stop"])
async def test_findings_outlast_a_turn_that_ends_without_an_answer(host, ending):
    said = [TextDelta("Let me look."), bash("1", "ls"), TextDelta(FINDINGS), bash("2", "make")]
    work = emitting(*said, TextDelta("Now I will"), answer=failure(ErrorKind.TIMEOUT))
    runner, turn = await host(Scripted(then_hang(work) if ending == "stop" else work)), spec()
    await runner.start(turn)
    if ending == "stop":
        await until(runner, turn, is_hanging)
        await runner.cancel(turn.run_id)
    last_words = "Stopped." if ending == "stop" else TIMED_OUT
    assert (await outcome_of(runner, turn)).text == f"{FINDINGS}\n\n{last_words}"


async def test_findings_reach_the_fallback_and_outlast_its_failure(host):
    main = Scripted(emitting(TextDelta(FINDINGS), answer=failure(ErrorKind.RATE_LIMIT)))
    spare = Scripted(failure(ErrorKind.FAILED), name="codex")
    outcome = await finish(await host(main, spare), spec(fallbacks=("codex",)))
    assert "> 1. The lock is never released." in spare.requests[0].prompt
    assert outcome.text.startswith(f"{FINDINGS}\n\n**codex ran into an error.**")


async def test_findings_that_were_posted_as_a_note_are_not_posted_again(host):
    work = emitting(TextDelta(FINDINGS), Note(FINDINGS), answer=failure(ErrorKind.TIMEOUT))
    assert (await finish(await host(Scripted(work)), spec())).text == TIMED_OUT
