"""What a kill, a full disk, a squash and a fresh clone of the workspace do to checkouts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gateway.host.host import Host
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.clones import mirror
from gateway.host.workspace.locator import WorkspaceLocator
from gateway.model.publishing import Repository
from gateway.model.runner import AgentSession, Job
from tests.host.scripted import (
    ALLOW,
    DENY,
    Scripted,
    cut_short,
    finish,
    make_settings,
    sh,
    shell,
    spec,
)
from tests.host.workspace.test_clones import COMMIT, open_clone, push_from_elsewhere
from tests.host.workspace.test_worktrees import task

pytestmark = pytest.mark.slow


@pytest.fixture(params=["worktree", "clone"])
def own(request, repo):
    """Makes the specs of a conversation that has a checkout of that kind."""
    if request.param == "worktree":
        return task
    repository = Repository(name="api", url=str(repo.parent / "remote.git"))
    return lambda **fields: spec(repository=repository, **fields)


async def test_a_thread_goes_on_after_the_workspace_is_cloned_afresh(host, repo, tmp_path):
    work = f"echo own > README; {COMMIT} own; echo new > new; rm src/db/b.py; touch x.log"
    runner = await host(Scripted(shell(work), shell("touch more"), "ok"))
    before = await finish(runner, task())
    push_from_elsewhere(repo, f"echo theirs | tee README src/api/a.py; {COMMIT} t; git push -q")
    shutil.rmtree(repo)
    repo.mkdir()
    assert "files are safe" in (await finish(runner, task())).text

    sh(tmp_path, "git clone -q remote.git work")
    after = await finish(runner, task())
    assert (after.directory, after.changed) == (before.directory, ("more",)), after.text
    assert "was replaced" in after.notices[0]
    state = sh(after.directory, "git log --format=%s; git status -s; cat README x.log")
    assert state.split("\n") == ["first", " M README", " D src/db/b.py", "?? more", "?? new", "own"]
    assert "theirs" not in (await finish(runner, task(job=Job.DIFF))).text
    assert not (await finish(runner, task())).notices


async def test_a_channel_hears_nothing_of_the_worktree_of_a_denied_push(host, repo):
    runner = await host(Scripted(shell("touch new")))
    await finish(runner, spec())
    await finish(runner, spec("Title", job=Job.PUBLISH), DENY)
    sh(repo.parent, f"rm -rf {repo}; git clone -q remote.git {repo}")
    outcome = await finish(runner, spec("Title", job=Job.PUBLISH), DENY)
    assert "no changes" in outcome.text and not outcome.notices


@pytest.mark.parametrize("is_clone", [False, True])
async def test_commits_that_outlive_the_operators_records_are_kept(host, repo, tmp_path, is_clone):
    if is_clone:
        await open_clone(repo)
    runner = await host(Scripted(shell(f"touch a; {COMMIT} own; rm a"), "ok"))
    await finish(runner, task())
    sh(
        tmp_path,
        "rm -rf work; git clone -q remote.git work" if is_clone else "rm -r */.git/worktrees",
    )
    outcome = await finish(runner, task())
    assert sh(outcome.directory, "git log -1 --format=%s; git status -s") == "own\n D a"


async def test_a_warm_turn_starts_no_program_to_find_its_checkout(host, own, monkeypatch):
    monkeypatch.setattr(mirror, "PAUSE_FACTOR", 10**6)
    runner = await host(Scripted("a", "b", "c"))
    directory = (await finish(runner, own())).directory
    # The index is written once more, by the first turn in a later second. Let that be the next.
    sh(directory, "touch -t 202001010000 $(git rev-parse --git-path index)")
    await finish(runner, own())
    locate = WorkspaceLocator.locate

    async def locate_without_programs(*arguments):
        with monkeypatch.context() as patch:
            patch.delattr(CommandRunner, "run")
            return await locate(*arguments)

    monkeypatch.setattr(WorkspaceLocator, "locate", locate_without_programs)
    outcome = await finish(runner, own(sessions=(AgentSession("claude", "claude-2"),)))
    assert (outcome.text, outcome.base) == ("c", "main")


async def test_a_checkout_counts_only_when_it_has_finished(host, repo, tmp_path, own):
    # Git fails on a name that is too long as it does on a full disk: it writes all else.
    blob = sh(repo, "git rev-parse HEAD:README")
    sh(repo, f"git update-index --add --cacheinfo 100644,{blob},{'x' * 300}; git commit -qm long")
    sh(repo, "git push -q origin main")
    runner = await host(Scripted("ok", "ok"))
    for _ in range(2):
        outcome = await finish(runner, own())
        assert outcome.is_error and "`git checkout` failed" in outcome.text
    assert not list(tmp_path.glob("data/worktrees/*/c1/README"))


async def test_a_worktree_that_the_first_release_left_half_written_is_finished(host, repo):
    sh(repo, f"echo whole > cut; echo mine > deleted; {COMMIT} more")
    never_written = "git ls-files -s cut src | git update-index --index-info; rm -r src"
    # After a reset, the index looks the same for what an agent deleted or shortened on purpose.
    on_purpose = "git rm -q deleted; printf read > README; git add README; git reset -q"
    runner = await host(
        Scripted(shell(on_purpose), "b"), worktree_setup_command=f"{never_written}; printf who >cut"
    )
    directory = (await finish(runner, task())).directory
    shutil.rmtree(f"{directory}.host")
    outcome = await finish(runner, task())
    assert sh(directory, "git status -s").split() == ["M", "README", "D", "deleted"]
    assert "never been written" in outcome.notices[0]


async def test_new_checkouts_are_refused_below_the_reserve(host, repo, monkeypatch, own):
    sh(repo, f"head -c 3000000 /dev/zero > large; {COMMIT} large; git push -q origin main")
    runner = await host(Scripted("a", "b", "c"))
    await finish(runner, own())
    usage = shutil.disk_usage(repo)._replace(total=2**40)
    for free_mib in (250, 302):  # below it, and too near it for these files
        left = usage._replace(free=free_mib * 2**20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _, left=left: left)
        assert "no room" in (await finish(runner, own(conversation="c2"))).text
    assert (await finish(runner, own())).text == "b"
    monkeypatch.undo()
    assert Path((await finish(runner, own(conversation="c2"))).directory, "large").exists()


async def test_the_locks_of_a_killed_git_are_cleared_but_not_of_a_live_one(host, own):
    runner = await host(Scripted("a", "b", shell(f"touch a; {COMMIT} a")))
    directory = (await finish(runner, own())).directory
    paths = (
        "for name in index HEAD refs/heads/threadhand/c1; do git rev-parse --git-path $name; done"
    )
    index, *refs = (Path(directory, f"{path}.lock") for path in sh(directory, paths).split())

    # While the editor is open, git has closed the lock's file.
    commit = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qa"]
    env = {"PATH": os.environ["PATH"], "GIT_EDITOR": "echo editing; read line #"}
    sh(directory, "echo edit > README")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(commit, cwd=directory, env=env, **pipes) as operators:
        operators.stdout.readline()
        await finish(runner, own())
        assert index.exists()
        operators.kill()
    for lock in refs:
        lock.touch()
    assert index.exists()
    assert (await finish(runner, own())).text.startswith("done")


async def test_in_the_shared_checkout_only_a_killed_turns_lock_is_cleared(host, repo):
    await cut_short(host, "touch a", spec())
    lock = repo / ".git/index.lock"
    [record] = repo.parent.glob("data/checkpoints/c1/turns-*/*.json")
    lock.touch()
    os.utime(lock, ns=(record.stat().st_mtime_ns,) * 2)
    runner = await host(Scripted("a", "b"))
    await finish(runner, spec(conversation="other"))
    assert lock.exists()
    await finish(runner, spec())
    assert not lock.exists()


@pytest.mark.parametrize("damage", [": > commondir", f"echo {'0' * 40} > HEAD", "rm gitdir HEAD"])
async def test_half_a_record_of_a_worktree_is_cleared_at_the_start(host, repo, damage):
    directory = (await finish(await host(Scripted("a")), task())).directory
    sh(directory, f"rm -r * .gitignore {directory}.used")
    sh(repo / ".git/worktrees/c1", f"rm index; echo initializing > locked; {damage}")
    sh(repo, "touch .git/refs/heads/threadhand/c1.lock; mkdir .git/worktrees/operators")
    runner = await host(Scripted(shell(f"cat README; touch a; {COMMIT} a")))
    assert sh(repo, "git fetch -q; ls .git/worktrees") == "operators"
    assert (await finish(runner, task())).text.startswith("done")


async def test_a_worktree_whose_changes_were_squashed_into_the_base_is_pruned(host, repo, tmp_path):
    sh(repo, f"seq 20 > list; {COMMIT} list; git push -q origin main")
    work = {
        "squashed": f"touch a; {COMMIT} a; touch b; {COMMIT} b",
        "beside-others": f"sed -i 1d list; {COMMIT} c",
        "in-part": f"touch a; {COMMIT} a; touch unmerged; {COMMIT} more",
        "indented": f"sed -i s/^9/nine/ list; {COMMIT} d; sed -i 's/^nine/ &/' list; {COMMIT} e",
    }
    runner = await host(Scripted(*map(shell, work.values())))
    places = {n: Path((await finish(runner, task(conversation=n))).directory) for n in work}
    sh(repo, f"echo 21 >> list; {COMMIT} others")
    for name in ("squashed", "beside-others", "indented~"):
        sh(repo, f"git merge -q --squash threadhand/{name}; git commit -qm {name}")
    sh(repo, f"echo later | tee a list; {COMMIT} later")
    for path in places.values():
        os.utime(f"{path}.used", (0, 0))
    await Host(make_settings(tmp_path), repo, {}, None).tidy()
    assert {path.stem for path in places["in-part"].parent.iterdir()} == {"in-part", "indented"}


async def test_what_was_pushed_is_pruned_after_its_branch_is_deleted(host, repo, tmp_path, own):
    runner = await host(Scripted(shell("touch a"), "Add a"))
    directory = (await finish(runner, own())).directory
    pushed = (await finish(runner, own(job=Job.PUBLISH), ALLOW)).published
    sh(repo, f"git push -q origin :{pushed.branch}; git fetch -q --prune")
    os.utime(f"{directory}.used", (0, 0))
    await Host(make_settings(tmp_path), repo, {}, None).tidy()
    assert not list(Path(directory).parent.iterdir())
