"""What one conversation has done to the shared checkout, over all its turns."""

import os

import pytest

from gateway.host.layout import DataLayout
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.contracts.contract import Contract
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.workspace import Workspace
from gateway.model.runner import Constraints, Job
from tests.host.scripted import Scripted, finish, sh, shell, spec

pytestmark = pytest.mark.slow


def workspace_of(repo, conversation="c1"):
    commands = CommandRunner(env={"PATH": os.environ["PATH"]}, credentials={}, timeout=60)
    return Workspace(
        directory=repo,
        root=repo,
        repo=Repo.find(repo, commands, below=repo.parent),
        own_checkout=None,
        awaits_worktree=False,
        is_only_for_publishing=False,
        contract=Contract(Constraints(), (), repo, repo),
        conversation=conversation,
        commands=commands,
        layout=DataLayout(repo.parent / "data"),
        private=(),
    )


async def changed_lines(repo, conversation="c1"):
    workspace = workspace_of(repo, conversation)
    patch = await workspace.checkpoints.diff(await workspace.conversation_changes(), "--patch")
    lines = patch.decode().splitlines()
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


async def test_they_leave_out_what_is_undone_published_or_anothers(host, repo):
    sh(repo, "seq 20 > list; git add list; git commit -qm list; git push -q origin main")
    steps = [
        "sed -i s/^1$/one/ list; git commit -qam one",
        "sed -i s/^2$/two/ list; echo regretted > by-hand",
        "sed -i s/^10$/theirs/ list; echo theirs > theirs",
        "sed -i s/^20$/twenty/ list",
        "echo undone > undone",
    ]
    runner = await host(Scripted(*map(shell, steps)))
    for conversation in ("c1", "c1", "c2", "c1", "c1"):
        await finish(runner, spec(conversation=conversation))
    await finish(runner, spec(job=Job.UNDO))
    sh(repo, "rm by-hand")
    assert await changed_lines(repo) == ["-1", "-2", "+one", "+two", "-20", "+twenty"]
    sh(repo, "git push -q origin main")
    assert await changed_lines(repo) == ["-2", "+two", "-20", "+twenty"]


async def test_the_log_knows_what_was_undone_since_the_agent_last_worked(host, repo):
    runner = await host(Scripted(shell("touch a; git add a; git commit -qm a; git gc -q"), "ok"))
    await finish(runner, turn := spec())
    await finish(runner, spec(job=Job.UNDO))
    log = workspace_of(repo).undo_log
    [undone] = log.undone_since_last_work()
    assert (undone.turn_id, undone.changes[0].path) == (turn.turn_id, "a")
    assert log.last_work().head == sh(repo, "git rev-parse HEAD")
    await finish(runner, spec())
    assert not log.undone_since_last_work()
