"""Worktrees, review and publishing, with a bare remote on the same disk."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from backends.types import Access
from gateway.host.host import Host
from gateway.host.layout import DataLayout
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.host.workspace.lock import DirectoryLock
from gateway.host.workspace.vetting import mark_as_unvetted
from gateway.model.publishing import Publishing
from gateway.model.runner import AgentSession, Constraints, Job
from tests.host.scripted import (
    ALLOW,
    DENY,
    Scripted,
    cut_short,
    finish,
    make_settings,
    outcome_of,
    sh,
    shell,
    spec,
    until,
)
from tests.programs import program

NO_DB = Constraints(forbidden_globs=("src/db/**",))


def task(text="", **fields):
    return spec(text, worktree=True, **fields)


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def remote_branches(repo):
    return sh(repo, "git -C ../remote.git branch --format='%(refname:short)'").split()


async def test_two_threads_write_one_file_without_mixing(host, repo):
    both = asyncio.Barrier(2)

    async def write(request, on_event, authorize):
        (request.directory / "a.txt").write_text(request.prompt.split()[-1])
        await both.wait()
        return "done"

    runner = await host(Scripted(write, write))
    await asyncio.gather(*(finish(runner, task(f"{n}-text", conversation=n)) for n in ("c1", "c2")))
    for own, other in (("c1", "c2"), ("c2", "c1")):
        diff = await finish(runner, task(job=Job.DIFF, conversation=own))
        assert f"+{own}-text" in diff.text and f"{other}-text" not in diff.text
        assert diff.branch == f"threadhand/{own}"
    assert not sh(repo, "git status --porcelain")


@pytest.mark.slow
async def test_a_worktree_starts_from_the_newest_default_branch_and_is_set_up_once(host, repo):
    sh(repo, "touch pushed; git add .; git commit -qm p; git push -q origin main")
    sh(repo, "git reset -q --hard HEAD~; git update-ref refs/remotes/origin/main HEAD")
    sh(repo, "git checkout -qb feature; touch feature; git add .; git commit -qm f")
    runner = await host(Scripted("a", "b"), worktree_setup_command="echo once >> setup.log")
    await finish(runner, task())
    directory = (await finish(runner, task())).directory
    assert sh(directory, "echo *; cat setup.log") == "README pushed setup.log src\nonce"


@pytest.mark.slow
async def test_a_failed_set_up_is_reported_and_the_turn_runs(host, repo):
    runner = await host(Scripted("ok"), worktree_setup_command="echo no network; exit 1")
    outcome = await finish(runner, task())
    assert outcome.text == "ok" and "no network" in outcome.notices[0]


@pytest.mark.slow
async def test_a_remote_out_of_reach_is_reported_and_the_turn_runs(host, repo):
    sh(repo, "mv ../remote.git ../moved.git")
    outcome = await finish(await host(Scripted("ok")), task())
    assert outcome.text == "ok" and "out of date" in outcome.notices[0]


@pytest.mark.slow
async def test_a_worktree_deleted_by_hand_comes_back_on_its_branch(host, repo):
    runner = await host(Scripted(shell("touch a; git add a; git commit -qm a"), shell("test -e a")))
    shutil.rmtree((await finish(runner, task())).directory)
    assert (await finish(runner, task())).text == "done"


async def test_a_repository_without_commits_works_in_place(host, work):
    sh(work, "git init -q")
    outcome = await finish(await host(Scripted("ok")), task())
    assert (outcome.directory, outcome.branch, len(outcome.notices)) == (str(work), "", 1)


@pytest.mark.slow
async def test_pruning_takes_only_idle_worktrees_that_hold_no_work(host, repo, tmp_path):
    commit = "touch a; git add a; git commit -qm a"
    work = {
        "clean": "true",
        "pushed": f"{commit}; git push -q origin HEAD",
        "recent": "true",
        "untracked": "touch a",
        "uncommitted": "echo x >> README",
        "unpushed": f"{commit}-unpushed",
        "detached": f"git checkout -q --detach; {commit}-detached",
    }
    runner = await host(Scripted(*map(shell, work.values()), "back"))
    places = {n: Path((await finish(runner, task(conversation=n))).directory) for n in work}
    for name in set(work) - {"recent"}:
        os.utime(f"{places[name]}.used", (0, 0))
    await Host(make_settings(tmp_path), repo, {}, None).tidy()
    assert [name for name, path in places.items() if not path.exists()] == ["clean", "pushed"]
    assert "clean" not in sh(repo, "git worktree list; git branch")
    assert (await finish(runner, task(conversation="pushed"))).text == "back"
    assert (places["pushed"] / "a").exists()


@pytest.mark.slow
async def test_pruning_runs_no_git_on_a_repository_that_an_agent_may_have_made(
    host, repo, tmp_path
):
    program("bwrap")
    place = Path((await finish(await host(Scripted("ok")), task())).directory)
    os.utime(f"{place}.used", (0, 0))
    settings = make_settings(tmp_path, sandbox="bubblewrap")
    mark_as_unvetted(DataLayout(settings.data_dir), repo)
    await Host(settings, repo, {}, await Sandboxes.open(settings, repo)).tidy()
    assert "threadhand/c1" in sh(repo, "git branch")


async def test_pruning_leaves_gits_registrations_alone_while_another_run_changes_them(
    host, repo, tmp_path
):
    place = Path((await finish(await host(Scripted("ok")), task())).directory)
    os.utime(f"{place}.used", (0, 0))
    pruner = Host(make_settings(tmp_path), repo, {}, None)
    with DirectoryLock(place.parent, exclusive=True) as lock:
        await lock.acquire()
        await pruner.tidy()
        assert str(place) in sh(repo, "git worktree list")
    await pruner.tidy()
    assert str(place) not in sh(repo, "git worktree list")


@pytest.mark.slow
async def test_review_is_read_only_and_fresh_and_its_findings_come_back(host, repo):
    verdict = "One fault.\nFINDING: a.py:1 | divides by zero | guard it\n- FINDING: no tests"
    author, reviewer = Scripted(shell("echo 1/0 > a.py"), "fixed"), Scripted(verdict, name="codex")
    runner = await host(author, reviewer)
    assert "no changes" in (await finish(runner, task(job=Job.REVIEW))).text
    await finish(runner, task())
    turn = task(job=Job.REVIEW, backend="codex", sessions=(AgentSession("codex", "old"),))
    outcome = await finish(runner, turn)
    [request] = reviewer.requests
    assert (request.access, request.session_id, outcome.session) == (Access.READ_ONLY, None, None)
    assert "> +1/0" in request.prompt
    assert [(t.file, t.line, t.message, t.hint) for t in outcome.tickets] == [
        ("a.py", 1, "divides by zero", "guard it"),
        (None, None, "no tests", None),
    ]
    assert outcome.text == "One fault.\n\n1. `a.py:1`: divides by zero Fix: guard it\n2. no tests"
    await finish(runner, task("fix them", tickets=outcome.tickets))
    assert "only:\n- [review-1] (review) a.py:1: divides by zero" in author.requests[1].prompt


async def test_publishing_asks_credits_and_pushes_only_its_branch(host, repo, tmp_path):
    for hook in ("pre-commit", "pre-push"):
        script(repo / ".git/hooks" / hook, f"(env; cat) > {tmp_path}/{hook}")
    environ = {"GH_TOKEN": "gh-secret", "SLACK_BOT_TOKEN": "chat-secret"}
    runner = await host(Scripted(shell("echo new > a.txt")), environ=environ)
    await finish(runner, task())

    denied = await finish(runner, task(job=Job.PUBLISH), DENY)
    assert (remote_branches(repo), denied.tools[0].verdict) == (["main"], "denied")

    outcome = await finish(runner, task("--add a.txt\nplease", job=Job.PUBLISH), ALLOW)
    assert [(record.verdict, record.by) for record in outcome.tools] == [("allowed", "bob")]
    log = sh(repo, "git -C ../remote.git log -1 --format='%H %B' threadhand/add-a-txt")
    assert log == f"{outcome.commit} --add a.txt\n\nRequested-by: alice"
    assert sh(repo, "git -C ../remote.git log --format=%s main") == "first"
    assert "-secret" not in sh(tmp_path, "cat pre-commit pre-push")
    assert (
        f"refs/heads/threadhand/c1 {outcome.commit} refs/heads/threadhand/add-a-txt "
        in (tmp_path / "pre-push").read_text()
    )


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"constraints": NO_DB}, {"scope": ("src/api/**",)}])
@pytest.mark.slow
async def test_a_breach_just_before_a_kill_is_not_published(host, repo, limit):
    await cut_short(host, "echo x | tee src/api/a.py src/db/b.py src/db/new", task(**limit))
    runner = await host(Scripted())
    await runner.start(turn := task(job=Job.PUBLISH, **limit))
    [request] = (await until(runner, turn, lambda progress: progress.requests)).requests
    assert "file contract: `src/db/b.py`, `src/db/new`" in request.subject.detail
    outcome = await outcome_of(runner, turn, ALLOW)
    assert sh(repo, "git -C ../remote.git diff --name-only main threadhand/work") == "src/api/a.py"
    assert sh(outcome.directory, "cat src/db/b.py src/db/new") == "x\nx"


@pytest.mark.slow
async def test_commits_that_hold_a_reverted_breach_are_not_pushed(host, repo):
    steps = ("touch src/api/1", "touch src/api/2; echo forbidden | tee src/db/b.py src/db/new")
    agent = Scripted(
        *(shell(f"{step}; git add .; git commit -qm own") for step in steps), title="T"
    )
    runner = await host(agent, repair_rounds=0)
    for title in ("One", "Two"):
        await finish(runner, task(constraints=NO_DB))
        outcome = await finish(runner, task(title, job=Job.PUBLISH, constraints=NO_DB), ALLOW)
    assert "one commit replaces them" in outcome.text
    log = sh(repo, "git -C ../remote.git log --format=%s --name-only main..threadhand/one")
    assert log.split() == ["Two", "src/api/2", "own", "src/api/1"]


@pytest.mark.slow
async def test_another_host_continues_from_the_pushed_branch(host, repo, tmp_path):
    sh(tmp_path, "git clone -q remote.git clone")
    first = await host(Scripted(shell("echo new > a.txt")))
    await finish(first, task())
    published = (await finish(first, task(job=Job.PUBLISH), ALLOW)).published
    publishing = Publishing(branch=published.branch)
    second = await host(Scripted("ok"), workspace=tmp_path / "clone", data_dir=tmp_path / "other")
    await finish(second, task(publishing=publishing))
    assert "+new" in (await finish(second, task(job=Job.DIFF, publishing=publishing))).text


@pytest.mark.slow
async def test_what_changes_while_the_request_waits_is_not_published(host, repo):
    runner = await host(Scripted(shell("touch a")))
    directory = (await finish(runner, task())).directory
    await runner.start(turn := task(job=Job.PUBLISH))
    await until(runner, turn, lambda progress: progress.requests)
    sh(directory, "touch unseen")
    assert (await outcome_of(runner, turn, ALLOW)).is_error
    assert remote_branches(repo) == ["main"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "fields", "reason"),
    [
        ("touch a", {"access": Access.READ_ONLY}, "read-only"),
        ("true", {}, "no changes"),
        ("touch a; git checkout -q --ignore-other-worktrees main", {}, "left its branch"),
        ("touch a; git remote remove origin", {}, "no remote"),
        ("touch a; echo 'echo nay; false' > pre-push; chmod +x pre-push", {}, "nay"),
    ],
)
async def test_publishing_says_why_it_cannot(host, repo, change, fields, reason):
    sh(repo, "git config core.hooksPath .")
    runner = await host(Scripted(shell(change)))
    await finish(runner, task())
    outcome = await finish(runner, spec(job=Job.PUBLISH, **{"worktree": True, **fields}), ALLOW)
    assert reason in outcome.text
    assert remote_branches(repo) == ["main"]


@pytest.mark.slow
async def test_in_the_sandbox_commands_and_hooks_write_only_to_the_worktree(host, repo, tmp_path):
    program("bwrap")
    reach_out = f"touch {repo}/out {tmp_path}/data/out; echo '#out' >> {repo}/.git/config; true"
    script(repo / ".git/hooks/pre-commit", f"touch hook.log; {reach_out}")
    agent = Scripted(shell("touch src/api/x src/db/x"), shell("touch y"), title="Work")
    runner = await host(
        agent, sandbox="bubblewrap", repair_rounds=0, worktree_setup_command=reach_out
    )
    check = f"touch check.log; {reach_out}"
    outcome = await finish(runner, task(constraints=NO_DB, check_command=check))
    assert outcome.changed == ("src/api/x",), outcome.text
    published = await finish(runner, task(job=Job.PUBLISH), ALLOW)
    assert remote_branches(repo) == ["main", "threadhand/work"], published.text
    assert sh(outcome.directory, "ls *.log").split() == ["check.log", "hook.log"]
    assert not (repo / "out").exists() and not (tmp_path / "data/out").exists()
    assert "#out" not in (repo / ".git/config").read_text()
    await finish(runner, spec(conversation="in-place"))
    undone = await finish(runner, spec(conversation="in-place", job=Job.UNDO))
    assert undone.changed == ("y",), undone.text


@pytest.mark.slow
async def test_in_the_sandbox_a_repository_that_an_agent_made_gets_no_worktree(host, work):
    program("bwrap")
    init = shell("git init -q; git commit -q --allow-empty -m first")
    runner = await host(Scripted(init, "in place", "in a worktree"), sandbox="bubblewrap")
    await finish(runner, task())
    outcome = await finish(runner, task(conversation="c2"))
    assert (outcome.text, outcome.directory) == ("in place", str(work))
    Path(outcome.notices[0].split("`")[-2]).unlink()
    assert (await finish(runner, task(conversation="c3"))).branch == "threadhand/c3"
