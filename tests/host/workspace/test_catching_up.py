"""A conversation that lasts, as a channel's does, while its base branch moves on."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gateway.host.errors import HostError
from gateway.host.workspace.git.repo import Repo
from gateway.model.publishing import Repository
from gateway.model.runner import AgentSession, Job
from tests.host.jobs.publishing.team import BRANCH
from tests.host.jobs.publishing.test_after_the_end import commits_of, team_on
from tests.host.scripted import Scripted, finish, sh, shell, spec
from tests.host.workspace.test_clones import COMMIT, push_from_elsewhere

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_a_checkout_follows_its_base_until_it_has_work(host, repo, monkeypatch, kind):
    monkeypatch.setattr("gateway.host.workspace.clones.mirror.PAUSE_FACTOR", 0)
    url = str(repo.parent / "remote.git") if kind == "clone" else ""
    fields = {"repository": Repository(name="api", url=url), "worktree": True}
    agent = Scripted("a", shell("touch own"), shell(f"{COMMIT} own"), "d")
    runner = await host(agent)

    async def turn_after_push(text):
        push_from_elsewhere(repo, f"echo {text} > README; {COMMIT} {text}; git push -q")
        sh(repo, "git fetch -q")
        outcome = await finish(runner, spec(**fields))
        return outcome.changed, sh(outcome.directory, "cat README")

    await finish(runner, spec(**fields))
    assert await turn_after_push("second") == (("own",), "second")
    assert "`README`" in agent.requests[-1].prompt
    assert await turn_after_push("third") == ((), "second")
    assert await turn_after_push("fourth") == ((), "second")


async def test_a_move_that_was_cut_short_is_finished_before_anything_is_published(
    host, repo, monkeypatch
):
    runner = await host(Scripted("a"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(repo, f"echo new | tee README added; {COMMIT} new; git push -q")
    git = Repo.git

    async def stop_halfway(self, *arguments, **options):
        if arguments[0] == "reset":
            sh(directory, "echo new > added; : > README")
            raise HostError("The disk is full.")
        return await git(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Repo, "git", stop_halfway)
        assert (await finish(runner, spec(worktree=True))).is_error
    assert "no changes" in (await finish(runner, spec(worktree=True, job=Job.PUBLISH))).text
    assert sh(directory, "git status -s; cat README") == "new"


@pytest.mark.parametrize(
    ("kind", "how"), [("clone", "squash"), ("worktree", "merge"), ("worktree", "close")]
)
async def test_after_a_merge_the_conversation_goes_on_from_the_base(gitea, host, work, kind, how):
    team, project = team_on(gitea, host, work, kind)
    first = (await team.ship("echo one > a")).published
    gitea.push(project, BRANCH, {"a": "the reviewer's\n"})
    if how == "close":
        gitea.close(first.pull_request)
    else:
        gitea.merge(first.pull_request, how)
    gitea.push(project, "main", {"other": "work\n"})
    team.publishing = replace(team.publishing, has_ended=True)

    await team.work("touch b", sessions=(AgentSession("claude", "claude-1"),))
    if how == "close":  # its work is in no other place that will last
        assert sh(team.directory, "cat a; ls other || true") == "one"
        assert json.loads(Path(f"{team.directory}.host/catching-up.json").read_text())["is_behind"]
        return
    assert sh(team.directory, "cat a other") == "the reviewer's\nwork"
    second = (await team.pr()).published
    assert second.is_new and commits_of(work, second.branch) == ["Work", "b"]
