"""A conversation that lasts, as a channel's does, while its base branch moves on."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from gateway.host.errors import HostError
from gateway.host.workspace.catching_up import timing
from gateway.host.workspace.changes import checkpoints
from gateway.host.workspace.clones import mirror
from gateway.host.workspace.git.branches import FETCH_SECONDS
from gateway.host.workspace.git.repo import Repo
from gateway.model.publishing import Publishing, Repository
from gateway.model.runner import AgentSession, Job
from tests.forge.rigs import OWNER
from tests.host.jobs.publishing.team import BRANCH
from tests.host.jobs.publishing.test_after_the_end import commits_of, team_on
from tests.host.scripted import ALLOW, Scripted, finish, sh, shell, spec
from tests.host.workspace.test_clones import COMMIT, KilledError, push_from_elsewhere

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(mirror, "PAUSE_FACTOR", 0)


def turn_in(kind, repo, **fields):
    url = str(repo.parent / "remote.git") if kind == "clone" else ""
    return spec(repository=Repository(name="api", url=url), worktree=True, **fields)


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_a_checkout_follows_its_base_until_it_has_work(host, repo, kind):
    agent = Scripted("a", shell("touch own"), shell(f"{COMMIT} own"), "d")
    runner = await host(agent)

    async def turn_after_push(text):
        push_from_elsewhere(repo, f"echo {text} > README; {COMMIT} {text}; git push -q")
        sh(repo, "git fetch -q")
        outcome = await finish(runner, turn_in(kind, repo))
        return outcome.changed, sh(outcome.directory, "cat README")

    await finish(runner, turn_in(kind, repo))
    assert await turn_after_push("second") == (("own",), "second")
    assert "`README`" in agent.requests[-1].prompt
    assert "lacks the newest" not in agent.requests[-1].prompt
    assert await turn_after_push("third") == ((), "second")
    assert "lacks the newest" in agent.requests[-1].prompt
    assert await turn_after_push("fourth") == ((), "second")


async def test_a_long_session_hears_once_a_day_that_it_is_behind(host, repo, monkeypatch):
    monkeypatch.setattr(timing, "_LOOK_EVERY_SECONDS", 0)
    agent = Scripted(shell("touch stray"), "b", "c", "d")
    runner = await host(agent)
    directory = (await finish(runner, turn_in("clone", repo))).directory
    push_from_elsewhere(repo, f"echo new > README; {COMMIT} new; git push -q")

    async def is_told():
        session = AgentSession("claude", "claude-1")
        await finish(runner, turn_in("clone", repo, sessions=(session,)))
        return "lacks the newest" in agent.requests[-1].prompt

    assert not await is_told()
    record = Path(f"{directory}.host/catching-up.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"quiet_since_ns": 1}))
    assert await is_told()
    assert not await is_told()


async def test_a_move_overwrites_no_file_that_git_does_not_show(host, repo):
    paths = ["README", "build/notes", "folder.log", "local.log"]
    hide = "mkdir build; git update-index --assume-unchanged README"
    runner = await host(Scripted(shell(f"{hide}; echo mine | tee {' '.join(paths)}"), "b", "c"))
    directory = (await finish(runner, spec(worktree=True))).directory
    theirs = "mkdir folder.log; echo theirs | tee README build folder.log/inner local.log"
    push_from_elsewhere(repo, f"{theirs}; git add -f .; {COMMIT} new; git push -q")
    first, second = [await finish(runner, spec(worktree=True)) for _ in range(2)]
    assert sh(directory, f"sort -u {' '.join(paths)}; git log --format=%s") == "mine\nfirst"
    assert all(f"`{path}`" in first.notices[0] for path in paths) and not second.notices


async def test_what_is_written_during_the_fetch_is_kept(host, repo):
    runner = await host(Scripted("a", "b"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(repo, f"touch new; {COMMIT} new; git push -q")
    meanwhile = f"echo mine > {directory}/README; git upload-pack"
    sh(repo, f"git config remote.origin.uploadpack '{meanwhile}'")
    await finish(runner, spec(worktree=True))
    assert sh(directory, "git status -s") == "M README"


@pytest.mark.parametrize(
    ("meanwhile", "status", "subject"),
    [
        ("true", "", "new"),
        ("echo mine | tee README src/api/a.py", "M README\n M src/api/a.py", "new"),
        (f"echo mine > README; {COMMIT} mine", "", "mine"),
    ],
)
async def test_a_move_that_was_cut_short_is_finished_around_later_work(
    host, repo, monkeypatch, meanwhile, status, subject
):
    runner = await host(Scripted("a"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(repo, f"echo new | tee README added; {COMMIT} new; git push -q")
    git = Repo.git

    async def stop_halfway(self, *arguments, **options):
        if arguments[0] == "reset":
            sh(directory, "echo new > added; echo readme > README")
            raise HostError("The disk is full.")
        return await git(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Repo, "git", stop_halfway)
        assert (await finish(runner, spec(worktree=True))).is_error
    sh(directory, meanwhile)
    outcome = await finish(runner, spec(worktree=True, job=Job.UNDO))
    assert sh(directory, "git status -s") == status
    assert sh(directory, "git log -1 --format=%s") == subject
    assert sh(directory, "cat README") == ("new" if meanwhile == "true" else "mine")
    assert ["`README`" in notice for notice in outcome.notices] == [True] * bool(status)


async def test_a_move_that_was_killed_before_its_first_file_is_begun_anew(host, repo, monkeypatch):
    runner = await host(Scripted("a", "b"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(repo, f"touch new; {COMMIT} new; git push -q")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "move_into_place", Mock(side_effect=KilledError))
        patch.setattr(checkpoints, "end_staging", Mock())
        assert (await finish(runner, spec(worktree=True))).is_error
    await finish(runner, spec(worktree=True, job=Job.UNDO))
    assert sh(directory, "git status -s --ignored; git log -1 --format=%s") == "first"
    await finish(runner, spec(worktree=True))
    assert sh(directory, "git log -1 --format=%s") == "new"


async def test_a_move_that_git_cannot_make_does_not_fail_the_turn(host, repo):
    runner = await host(Scripted("a", "b"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(
        repo, f"echo 'z filter=f' > .gitattributes; touch a z; {COMMIT} new; git push -q"
    )
    sh(repo, "git config filter.f.smudge false; git config filter.f.required true")
    assert (await finish(runner, spec(worktree=True))).text == "b"
    assert sh(directory, "git status -s; git log --format=%s") == "first"


async def test_a_stash_and_the_undo_log_outlast_a_move(host, repo):
    work = f"echo one > a; {COMMIT} a; echo stashed > README; git stash -q"
    runner = await host(Scripted(shell(work), "b"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(repo, f"echo one > a; touch other; {COMMIT} squashed; git push -q")
    await finish(runner, spec(worktree=True))
    assert (await finish(runner, spec(worktree=True, job=Job.UNDO))).changed == ("a",)
    assert sh(directory, "git stash pop -q; ls other; git status -s") == "other\n M README\n D a"


@pytest.mark.parametrize(
    ("merged", "later"),
    [
        (f"touch a b; {COMMIT} both", "rm b"),
        (f"echo 1 > a; {COMMIT} one; echo 2 > a; {COMMIT} two", "echo 1 > a"),
    ],
)
async def test_a_commit_that_takes_back_merged_work_is_work(host, repo, merged, later):
    runner = await host(Scripted(shell(f"{merged}; {later}; {COMMIT} later"), "b"))
    directory = (await finish(runner, spec(worktree=True))).directory
    push_from_elsewhere(repo, f"touch other; {COMMIT} other; {merged}; git push -q")
    await finish(runner, spec(worktree=True))
    assert sh(directory, "git log -1 --format=%s") == "later"


async def test_the_thread_is_told_of_submodules_and_large_files_that_were_not_fetched(host, repo):
    runner = await host(Scripted("a", "b", "c"))
    directory = (await finish(runner, spec(worktree=True))).directory
    add = "git -c protocol.file.allow=always submodule -q add ../remote.git lib"
    large = "echo '*.bin filter=lfs' > .gitattributes; touch a.bin"
    push_from_elsewhere(repo, f"{add}; {large}; {COMMIT} new; git push -q")
    [notice] = (await finish(runner, spec(worktree=True))).notices
    assert "`a.bin`, `lib`" in notice
    assert sh(directory, "git status -s; git log -1 --format=%s; touch lib/mine") == "new"

    push_from_elsewhere(repo, f"git rm -q lib; touch lib; {COMMIT} newer; git push -q")
    assert "`lib`" in (await finish(runner, spec(worktree=True))).notices[0]
    assert sh(directory, "ls lib") == "mine"


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_a_remote_that_hangs_is_waited_for_once(host, repo, monkeypatch, kind):
    runner = await host(Scripted(shell("touch a"), "Add a", "b", "c"))
    await finish(runner, turn_in(kind, repo))
    pushed = (await finish(runner, turn_in(kind, repo, job=Job.PUBLISH), ALLOW)).published
    run = Repo.run
    waits = []

    async def hang(self, *arguments, **options):
        if {"fetch", "ls-remote"}.isdisjoint(arguments) or "origin" not in arguments:
            return await run(self, *arguments, **options)
        waits.append(self.commands.timeout)
        monkeypatch.setattr(mirror, "PAUSE_FACTOR", 10**9)
        return replace(await run(self, "version"), returncode=-9, timed_out=True)

    monkeypatch.setattr(Repo, "run", hang)
    ended = Publishing(branch=pushed.branch, has_ended=True)
    for answer in "bc":
        assert (await finish(runner, turn_in(kind, repo, publishing=ended))).text == answer
    assert waits == [FETCH_SECONDS]


async def test_a_branch_that_the_first_release_pushed_is_left_once_it_is_squashed(host, repo):
    push = f"touch a; {COMMIT} a; git push -q origin HEAD"
    runner = await host(Scripted(shell(push), shell("touch b"), "Add b"))
    directory = (await finish(runner, spec(worktree=True))).directory
    shutil.rmtree(f"{directory}.host")
    push_from_elsewhere(repo, f"touch a other; {COMMIT} squashed; git push -q")
    await finish(runner, spec(worktree=True))
    pushed = (await finish(runner, spec(worktree=True, job=Job.PUBLISH), ALLOW)).published
    assert pushed.branch != "threadhand/c1"
    assert sh(repo, f"git diff --name-only origin/main {pushed.commit}") == "b"


async def test_work_that_is_open_or_merged_elsewhere_stays(gitea, host, work):
    team, project = team_on(gitea, host, work, "worktree")
    first = (await team.ship("echo one > a")).published
    sh(work, "git push -q origin main:release")
    gitea.push(project, "main", {"other": "work\n"})
    await team.work("true")
    assert sh(team.directory, "ls") == "README.md\na"

    gitea.call(OWNER, "PATCH", project, f"pulls/{first.pull_request.number}", {"base": "release"})
    gitea.merge(first.pull_request, "squash")
    team.publishing = replace(team.publishing, has_ended=True)
    await team.work("true")
    assert sh(team.directory, "ls") == "README.md\na"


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


@pytest.mark.parametrize("has_remote", [True, False])
async def test_a_silent_runs_worktree_moves_to_where_a_new_one_would_start(host, repo, has_remote):
    runner = await host(Scripted("a", "b", "c"))
    if not has_remote:
        sh(repo, "git remote remove origin")
    directory = (await finish(runner, turn_in("worktree", repo, starts_afresh=True))).directory
    sh(repo, f"echo local > README; {COMMIT} local")

    # As a follow-up in a person's conversation, on a backend that keeps no sessions.
    await finish(runner, turn_in("worktree", repo, may_stay_silent=True))
    assert sh(directory, "cat README") != "local"
    await finish(runner, turn_in("worktree", repo, starts_afresh=True))
    assert sh(directory, "cat README") == "local"


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_a_silent_runs_checkout_follows_a_base_that_was_rewritten(host, repo, kind):
    agent = Scripted("a", "b")
    runner = await host(agent)
    push_from_elsewhere(repo, f"echo first > README; {COMMIT} first; git push -q")
    directory = (await finish(runner, turn_in(kind, repo, starts_afresh=True))).directory
    push_from_elsewhere(repo, "echo second > README; git commit -qa --amend -m x; git push -qf")
    sh(repo, "git fetch -q")
    await finish(runner, turn_in(kind, repo, starts_afresh=True))
    assert sh(directory, "cat README") == "second"
    assert "Since your last turn" not in agent.requests[-1].prompt
