"""Publishing and automatic fixes, as the hub runs them: slots, restarts, and what people see."""

import pytest

from gateway.model.publishing import PublishRequest
from gateway.model.runner import INSIDE_THE_SANDBOX, ApprovalRequest, RepairTicket
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, TurnKind
from gateway.store import audit
from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL, RANDOM
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import ChatError, Job, ToolKind, ToolRecord, ToolState

PUSH = ToolState(id="publish", name="Publish", kind=ToolKind.OTHER)
REQUEST = PublishRequest(title="Retry", branch="threadhand/retry", base="main", remote="origin")


async def ask_to_push(run):
    card = ApprovalRequest(id="1", subject=PUSH, directory="/", fingerprint="f", publish=REQUEST)
    await run.show(tools=(ToolRecord(PUSH, "waiting"),), requests=(card,))


async def automatic_fix(hub, clock, message=None):
    fix = NewTurn(
        origin=Origin(OriginKind.PULL_REQUEST, "red check"),
        requester=ALICE,
        requested_at=clock.now(),
        place=GENERAL,
        conversation=GENERAL.key,
        intent=Intent(kind=TurnKind.MEND, text="Fix the check."),
        message=message,
        tickets=(RepairTicket(issue_id="1", kind="check", message="It failed."),),
    )
    await hub.submit(lambda db: fix)


async def test_a_link_that_cannot_be_had_is_left_out(hub, chat, clock, runner):
    await hub.start()
    chat.faults.fail("link_to", ChatError("internal_error"), times=3)
    await chat.say("!pr")
    await clock.advance(5)
    chat.faults.hang("link_to")
    await chat.say("!pr")
    await clock.advance(11)
    assert [run.spec.publishing.thread_url for run in runner.runs] == ["", ""]


async def test_the_card_for_a_push_outlasts_any_number_of_kills(hub, chat, runner):
    await hub.start()
    runner.slow_jobs = {Job.PUBLISH}
    await chat.say("!pr")
    for _ in range(3):
        await runner.last.show(charges=cost(0.25))
        await ask_to_push(runner.last)
        await hub.crash_and_restart()
    (card,) = chat.posts()
    assert card.text.endswith("For a separate one, use `!task`.")
    await ask_to_push(runner.last)
    await chat.press(card, "Allow")
    assert [decision.allowed for decision in runner.last.decisions] == [True]
    assert hub.sql("SELECT sum(cost_usd) FROM ledger") == [(0.75,)]

    await runner.last.show(tools=(ToolRecord(PUSH, "allowed"),))
    await hub.crash_and_restart()
    assert len(runner.runs) == 5 and chat.posts() == [card]


async def test_only_a_waiting_agent_is_parked(hub, chat, clock, runner):
    runner.slots = 1
    runner.slow_jobs = {Job.PUBLISH, Job.MEND}
    await hub.start()
    await automatic_fix(hub, clock)
    await ask_to_push(runner.last)
    for place in (DM, RANDOM):
        await chat.say("!pr", place=place, by=BOB)
        await runner.last.ask(command("git merge"))
    assert [run.cancelled for run in runner.runs] == [False, True, False]


async def test_an_automatic_fix_says_so_and_goes_on_after_a_kill(hub, chat, clock, runner):
    await hub.start()
    runner.slow_jobs = {Job.MEND}
    await automatic_fix(hub, clock)
    await runner.last.show(tools=(ToolRecord(command("make test"), by=INSIDE_THE_SANDBOX),))
    await clock.advance(5)
    assert chat.statuses()[0].text.startswith("This is an automatic fix")

    await hub.crash_and_restart()
    assert [record.call.command for record in runner.last.spec.interrupted] == ["make test"]
    await runner.last.finish("Fixed.")
    assert chat.texts() == ["Fixed."]
    audited = await hub.database.read(audit.rows, audit.AuditFilter())
    assert audited[0].request == "(automatic) Fix the check."

    await chat.say("what did you do?")
    (session,) = runner.last.spec.sessions
    assert [(turn.answer, turn.number) for turn in runner.last.spec.history] == [
        ("Fixed.", session.seen)
    ]


@pytest.mark.parametrize("way_out", ["full access", "NETWORK_ALLOW", "an allowed host"])
async def test_a_person_decides_if_a_fix_could_reach_outside(hub, chat, clock, runner, way_out):
    listed = {"network_allow": "ci.example"} if way_out == "NETWORK_ALLOW" else {}
    await hub.start(sandbox="bubblewrap", **listed)
    runner.slow_jobs = {Job.MEND}
    await automatic_fix(hub, clock)
    if way_out == "an allowed host":
        await runner.last.ask(command("curl"), grant="connect to ci.example")
        await chat.press(chat.last, "Allow for this conversation")
    by = way_out if way_out == "full access" else INSIDE_THE_SANDBOX
    await runner.last.show(tools=(ToolRecord(command("make deploy"), by=by),))

    await hub.crash_and_restart()
    assert len(runner.runs) == 1
    assert "automatic fix" in chat.last.text and "make deploy" in chat.last.text
    await chat.press(chat.last, "Continue")
    assert len(runner.runs) == 2


async def test_an_automatic_fix_is_refused_in_silence(hub, chat, clock, runner):
    await hub.start(allowed_users=BOB)
    await automatic_fix(hub, clock, message=chat.write("!pr"))
    assert (chat.posts(), runner.runs) == ([], [])


async def test_the_first_answer_in_a_repository_names_it(hub, chat, runner):
    urls = {name: {"url": f"https://forge.example/team/{name}.git"} for name in ("api", "web")}
    await hub.start(repositories=urls)
    runner.outcome = {"base": "main"}
    footers = []
    for text in ("hello", "!repo api", "one", "two", "!repo web", "three", "!repo api", "four"):
        await chat.say(text)
        if not text.startswith("!"):
            footers.append(chat.last.footer.split(" · ")[0])
    api, web = (f"Repository {name}, branch main" for name in urls)
    assert footers == ["claude", api, "claude", web, api]


async def test_the_next_turn_is_told_why_a_push_was_denied(hub, chat, runner):
    await hub.start(approvers=BOB)
    runner.slow_jobs = {Job.PUBLISH}
    await chat.say("change it", place=DM)
    await chat.say("!pr", place=DM)
    await ask_to_push(runner.last)
    (copy,) = chat.posts(chat.dm_of(BOB))
    assert "Retry" in copy.text
    await chat.say("no, add a test", by=BOB, place=copy.place, direct=True)
    await runner.last.finish()
    await chat.say("go on", place=DM)
    assert [told.decision.text for told in runner.last.spec.answers] == [
        "Denied by bob: add a test"
    ]
    await chat.say("and more", place=DM)
    assert runner.last.spec.answers == ()


async def test_an_automatic_fix_calls_the_approvers(hub, chat, clock, runner):
    await hub.start(approvers=BOB)
    runner.slow_jobs = {Job.MEND}
    await automatic_fix(hub, clock)
    await ask_to_push(runner.last)
    assert chat.last.also_notify == (BOB,)
