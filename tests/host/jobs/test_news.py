from unittest.mock import AsyncMock

import pytest

from backends.types import Access, BackendEventResult, ErrorKind
from gateway.host.subprocesses import CommandRunner
from gateway.model.publishing import Publishing
from gateway.model.runner import AgentSession, Job
from tests.host.scripted import ALLOW, Scripted, finish, sh, shell, spec

pytestmark = pytest.mark.slow

WARM = {"sessions": (AgentSession("claude", "s1"),)}


async def test_an_undo_is_told_until_the_agent_has_answered(host, repo):
    failure = BackendEventResult("broken", is_error=True, error_kind=ErrorKind.FAILED)
    agent = Scripted(shell("echo new > new.py; echo x > README"), failure, "ok", "ok")
    runner = await host(agent)
    await finish(runner, spec())
    await finish(runner, spec(job=Job.UNDO))
    for _ in range(3):
        await finish(runner, spec(**WARM))
    told = ["`README`, `new.py`" in request.prompt for request in agent.requests]
    assert told == [False, True, True, False]


async def test_a_move_of_the_shared_checkout_is_told_once_but_not_the_agents_own(host, repo):
    agent = Scripted(shell("echo x > README; git commit -qam mine"), "ok", "ok", "ok")
    runner = await host(agent)
    await finish(runner, spec())
    await finish(runner, spec(**WARM))
    sh(repo, "echo x > src/db/b.py; git commit -qam 'Drop the table'")
    await finish(runner, spec(**WARM))
    await finish(runner, spec(**WARM))
    _, before, told, after = (request.prompt for request in agent.requests)
    assert before == after == "alice: go"
    assert "`src/db/b.py`" in told and "alice: Drop the table" in told and "README" not in told


async def test_being_behind_is_told_once_and_changes_nothing(host, repo, monkeypatch):
    monkeypatch.setattr("gateway.host.jobs.news._COLD_PATIENCE_SECONDS", 60)
    sh(repo.parent, "git clone -q remote.git b; cd b; git commit -qm x --allow-empty; git push -q")
    state = "git for-each-ref; git count-objects"
    before = sh(repo, state)
    agent = Scripted("ok", "ok")
    runner = await host(agent)
    await finish(runner, spec(access=Access.READ_ONLY))
    assert "behind `origin/main`" in agent.requests[0].prompt
    assert sh(repo, state) == before

    start_process = AsyncMock()
    monkeypatch.setattr(CommandRunner, "run", start_process)
    await finish(runner, spec(access=Access.READ_ONLY, **WARM))
    assert agent.requests[1].prompt == "alice: go"
    start_process.assert_not_called()


async def test_others_commits_that_a_publish_took_in_are_told(host, repo):
    agent = Scripted(shell("touch mine"), "ok")
    runner = await host(agent)
    await finish(runner, spec())
    pr = {"job": Job.PUBLISH, "budget_usd": 0}
    branch = (await finish(runner, spec("Mine", **pr), ALLOW)).published.branch
    own = {"worktree": True, "publishing": Publishing(branch=branch)}
    await finish(runner, spec(**own))
    assert "has left the shared checkout" in agent.requests[1].prompt
    assert "worked in the shared checkout" in (await finish(runner, spec(job=Job.UNDO, **own))).text

    agent.steps += [shell("touch more"), "ok"]
    await finish(runner, spec(**own))
    sh(
        repo.parent,
        f"""git clone -q -b {branch} remote.git b; cd b
        touch theirs; git add .; git commit -qm Reviewed; git push -q""",
    )
    await finish(runner, spec("More", **pr, **own), ALLOW)
    await finish(runner, spec(**own))
    told = agent.requests[3].prompt
    assert "rely on them: `theirs`." in told and "alice: Reviewed" in told and "More" not in told
