"""Whose turn may be undone, which one, and what a kill or a full disk leaves."""

import os
from dataclasses import replace

import pytest

from gateway.model.runner import Constraints, Job
from tests.host.scripted import Scripted, finish, sh, shell, spec
from tests.host.workspace.test_contract import TREE

pytestmark = pytest.mark.slow

MANY_KINDS = """echo x >> README; chmod +x src/api/a.py; ln -sf README link; touch new
    rm -r src/db; ln -s api src/db"""


class KilledError(Exception):
    pass


def kill_at_second_file(monkeypatch, repo):
    """Returns the list of the files that it was asked to put in place."""
    real_replace = os.replace
    placed = []

    def replace_or_die(source, target, **options):
        folder = options.get("dst_dir_fd")
        place = "" if folder is None else os.readlink(f"/proc/self/fd/{folder}")
        if place.startswith(str(repo)) and str(target) != ".gitignore":
            placed.append(target)
            if len(placed) == 2:
                raise KilledError
        real_replace(source, target, **options)

    monkeypatch.setattr(os, "replace", replace_or_die)
    return placed


async def test_a_colleagues_turn_is_refused(host, repo):
    runner = await host(Scripted(shell("touch mine"), shell("touch theirs")))
    await finish(runner, mine := spec())
    await finish(runner, theirs := spec(author="bob"))
    for about in ("", theirs.turn_id):
        undo = spec(job=Job.UNDO, own_turns=(mine.turn_id,), about_turn=about)
        refusal = await finish(runner, undo)
        assert not refusal.is_error and "bob" in refusal.text and "admin" in refusal.text
    await finish(runner, spec(job=Job.UNDO, own_turns=(mine.turn_id,), about_turn=mine.turn_id))
    assert sh(repo, "git status --short") == "?? theirs"


async def test_the_buttons_of_an_earlier_answer(host, repo):
    steps = ["echo first > a", "echo second > b", "echo third >> b"]
    runner = await host(Scripted(*map(shell, steps)))
    first, second, _ = turns = [spec(), spec(), spec()]
    for turn in turns:
        await finish(runner, turn)

    async def press(job, turn_id):
        return (await finish(runner, spec(job=job, about_turn=turn_id))).text

    diff = await press(Job.DIFF, second.turn_id)
    assert "+second" in diff and "first" not in diff and "third" not in diff
    assert "later edits" in await press(Job.UNDO, second.turn_id)
    await press(Job.UNDO, first.turn_id)
    assert sh(repo, "git status --short") == "?? b"
    for job in (Job.DIFF, Job.UNDO):
        assert "has been undone" in await press(job, first.turn_id)
        assert "RETENTION_DAYS" in await press(job, "pruned")
    await finish(runner, spec(job=Job.UNDO))
    assert sh(repo, "cat b") == "second"


async def test_diff_and_review_show_what_was_committed_in_the_shared_checkout(host, repo):
    fix = "echo fix >> README; echo fix >> src/api/a.py; git commit -qam fix"
    runner = await host(agent := Scripted(shell(fix), "No findings."))
    await finish(runner, spec())
    sh(repo, "echo by-hand | tee -a README > untracked")
    diff = await finish(runner, spec(job=Job.DIFF))
    await finish(runner, spec(job=Job.REVIEW))
    for text in (diff.text, agent.requests[1].prompt):
        assert (text.count("+fix"), text.count("+by-hand")) == (2, 2)


async def test_diff_works_when_git_has_lost_what_the_agent_committed(host, repo):
    runner = await host(Scripted(shell("echo fix >> README; git commit -qam fix")))
    await finish(runner, spec())
    sh(repo, "git reset -q --hard HEAD~; git reflog expire --expire=now --all")
    sh(repo, "echo other >> README; git commit -qam other; git gc -q --prune=now")
    sh(repo, "echo by-hand > untracked")
    assert "+by-hand" in (await finish(runner, spec(job=Job.DIFF))).text


async def test_a_full_disk_cuts_no_file_short(host, repo, tmp_path):
    sh(repo, "seq 100000 > large; git add large; git commit -qm large")
    # A limit on the size of files stands for the full disk, whenever git writes some out.
    limited = 'case "$*" in *checkout-index*) test ! -e ../full || ulimit -f 16;; esac'
    real_git = sh(repo, "command -v git")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").write_text(f'#!/bin/sh\n{limited}\nexec {real_git} "$@"\n')
    sh(tmp_path, "chmod +x bin/git; touch full")
    environ = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    before = sh(repo, TREE)
    runner = await host(Scripted(shell("echo more >> large; touch new")), environ=environ)
    await finish(runner, spec())
    changed = sh(repo, TREE)
    failed = await finish(runner, spec(job=Job.UNDO))
    assert sh(repo, TREE) == changed
    assert failed.is_error and "`!undo` again" in failed.text
    (tmp_path / "full").unlink()
    await finish(runner, spec(job=Job.UNDO))
    assert sh(repo, TREE) == before


@pytest.mark.parametrize("is_repeated_by_restart", [False, True])
async def test_a_killed_undo_is_finished(host, repo, monkeypatch, is_repeated_by_restart):
    sh(repo, "ln -s src link; chmod 600 README")
    runner = await host(Scripted(shell(f"rm link; {MANY_KINDS}"), shell("touch later")))
    before = sh(repo, TREE)
    await finish(runner, turn := spec())
    await finish(runner, spec())
    kill_at_second_file(monkeypatch, repo)
    undo = spec(job=Job.UNDO, about_turn=turn.turn_id)
    assert (await finish(runner, undo)).is_error
    again = replace(undo, run_id="again") if is_repeated_by_restart else spec(job=Job.UNDO)
    assert not (await finish(runner, again)).is_error
    (repo / "later").unlink()
    assert sh(repo, TREE) == before


async def test_the_next_turn_finishes_a_killed_revert(host, repo, monkeypatch):
    limits = Constraints(allowed_globs=("nothing",))
    before = sh(repo, TREE)
    runner = await host(Scripted(shell(MANY_KINDS), "ok"), repair_rounds=0)
    placed = kill_at_second_file(monkeypatch, repo)
    await finish(runner, spec(constraints=limits))
    assert len(placed) == 2
    assert (await finish(runner, spec(constraints=limits))).text == "ok"
    assert sh(repo, TREE) == before
