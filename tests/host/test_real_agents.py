"""The host with the real Claude Code and Codex CLIs, against the stand-in model."""

from dataclasses import replace

import pytest

from backends.types import Access
from gateway.model.runner import Constraints, Exchange, Job
from tests.backends import rigs
from tests.host.scripted import ALLOW, finish, outcome_of, sh, spec, until
from tests.standins.model import FakeModel

pytestmark = pytest.mark.slow


@pytest.fixture
async def model():
    async with FakeModel() as model:
        yield model


@pytest.fixture
def real_host(host, model, tmp_path):
    def open_runner(*names, **settings):
        environ = {}
        for name in names:
            environ |= rigs.environment(name, tmp_path / "home", model.url)
        return host(environ=environ, agent_backend=names[0], **settings)

    return open_runner


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_a_forbidden_shell_write_is_reverted_and_the_rest_is_pushed(real_host, repo, name):
    runner = await real_host(name, repair_rounds=0)
    turn = spec(
        "RUN: touch src/api/new.py src/db/new.py",
        backend=name,
        access=Access.ASK,
        worktree=True,
        constraints=Constraints(forbidden_globs=("src/db/**",)),
    )
    outcome = await finish(runner, turn, ALLOW)
    assert (outcome.is_error, outcome.changed) == (True, ("src/api/new.py",)), outcome.text
    assert [(record.verdict, record.by) for record in outcome.tools] == [("allowed", "bob")]
    publish = replace(turn, run_id="pr", turn_id="pr", job=Job.PUBLISH, text="Add")
    await finish(runner, publish, ALLOW)
    assert sh(repo, "git -C ../remote.git diff --name-only main threadhand/add") == "src/api/new.py"


async def test_a_failing_check_is_repaired_in_the_same_session(real_host, repo, model):
    runner = await real_host("claude")
    turn = spec("RUN: echo line >> lines", check_command="test $(wc -l < lines) = 2")
    outcome = await finish(runner, turn)
    assert not outcome.is_error, outcome.text
    assert [charge.iteration for charge in outcome.charges] == [1, 2]
    assert "Fix these specific issues only" in model.requests[-1].prompt
    assert sum("alice: RUN" in text for text in model.requests[-1].user_texts) == 2


async def test_a_session_that_claude_has_lost_is_replaced_with_a_recap(real_host):
    runner = await real_host("claude")
    first = await finish(runner, spec("PING-1"))
    gone = replace(first.session, id=rigs.rig("claude").unknown_session, seen=1)
    history = (Exchange(1, "alice", "PING-1", first.text),)
    outcome = await finish(runner, spec("RECALL", sessions=(gone,), history=history))
    assert "PING-1" in outcome.text
    assert outcome.lost_sessions == ("claude",) and outcome.session.id != gone.id


async def test_our_own_tools_leave_one_record_for_one_call(real_host, repo):
    runner = await real_host("openai", backend_model="stand-in")
    turn = spec('TOOL: grep {"pattern": "readme"}', backend="openai", access=Access.ASK)
    outcome = await finish(runner, turn)
    assert "README" in outcome.text
    assert [record.verdict for record in outcome.tools] == ["allowed"]


async def test_another_backend_reviews_and_the_author_is_handed_off(real_host, repo, model):
    runner = await real_host("claude", "codex")
    written = await finish(runner, spec("RUN: echo 1/0 > a.py"))
    asked = spec("SAY: FINDING: a.py:1 | divides by zero", job=Job.REVIEW, backend="codex")
    review = await finish(runner, asked)
    assert [(ticket.file, ticket.line) for ticket in review.tickets] == [("a.py", 1)], review.text
    assert "> +1/0" in model.requests[-1].prompt
    handoff = await finish(runner, spec(job=Job.HANDOFF, sessions=(written.session,)))
    assert f"--resume {written.session.id}" in handoff.text


@pytest.mark.parametrize(("name", "mode"), [("claude", "live"), ("codex", "oneshot")])
async def test_a_stopped_turn_keeps_its_raw_log(real_host, tmp_path, name, mode):
    runner = await real_host(name, backend_mode=mode, agent_access="full")
    await runner.start(turn := spec("RUN: sleep 281", backend=name))
    await until(runner, turn, lambda progress: progress.tools)
    await runner.cancel(turn.run_id)
    assert (await outcome_of(runner, turn)).stopped
    assert "sleep 281" in (tmp_path / f"data/logs/{turn.turn_id}.log").read_text()
