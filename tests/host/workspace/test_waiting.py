"""Who waits for whom in a directory."""

import asyncio

import pytest

from backends.types import Access
from gateway.model.runner import Job
from tests.host.scripted import (
    Scripted,
    bash,
    finish,
    is_hanging,
    outcome_of,
    sh,
    shell,
    spec,
    then_hang,
    until,
)

SKILL = "mkdir -p .claude/commands; echo Ship it > .claude/commands/ship.md"


def task(**fields):
    return spec(worktree=True, **fields)


async def check_that_looking_answers(runner):
    diff = await finish(runner, task(job=Job.DIFF))
    skills = await finish(runner, task(job=Job.SKILLS))
    assert "not set up yet" in diff.text
    assert "`ship`" in skills.text and "main checkout" in skills.text


async def test_looking_does_not_wait_for_the_set_up_command(host, repo):
    sh(repo, f"{SKILL}; echo not-this-task >> README")
    runner = await host(Scripted(), worktree_setup_command="sleep 300")
    await runner.start(turn := task())
    await until(runner, turn, lambda progress: "set-up" in progress.step)
    await check_that_looking_answers(runner)


async def test_looking_starts_no_set_up(host, repo, tmp_path):
    sh(repo, SKILL)
    runner = await host(Scripted(), worktree_setup_command=f"touch {tmp_path}/set-up")
    await check_that_looking_answers(runner)
    assert not (tmp_path / "set-up").exists()
    assert "threadhand/" not in sh(repo, "git branch")


async def test_looking_sees_a_task_that_is_at_work(host, repo):
    runner = await host(Scripted(then_hang(shell(SKILL))))
    await runner.start(turn := task())
    await until(runner, turn, is_hanging)
    assert "+Ship it" in (await finish(runner, task(job=Job.DIFF))).text
    skills = await finish(runner, task(job=Job.SKILLS))
    assert "`ship`" in skills.text and "main checkout" not in skills.text


async def test_without_a_commit_looking_is_at_the_directory_itself(host, work):
    sh(work, "git init -q; echo new > a.txt")
    assert "+new" in (await finish(await host(Scripted()), task(job=Job.DIFF))).text


async def test_an_undo_that_waits_behind_a_card_holds_up_no_other_turn(host, repo):
    async def ask(request, on_event, authorize):
        await authorize(bash("1", "make deploy"))

    runner = await host(Scripted(ask, "served"))
    await runner.start(asking := spec(access=Access.ASK))
    await until(runner, asking, lambda progress: progress.requests)
    await runner.start(undo := spec(job=Job.UNDO, conversation="c2"))
    await until(runner, undo, lambda progress: progress.blocked)
    async with asyncio.timeout(30):
        assert (await finish(runner, spec(conversation="c3"))).text == "served"


@pytest.mark.parametrize("undo_is_stopped", [False, True])
async def test_a_later_turn_does_not_overtake_an_undo(host, repo, tmp_path, undo_is_stopped):
    runner = await host(Scripted(shell("touch made"), then_hang()))
    other = await host(Scripted(shell("ls > ../seen")), data_dir=tmp_path / "other")
    await finish(runner, spec())
    await runner.start(first := spec(conversation="c2"))
    await until(runner, first, is_hanging)
    await runner.start(undo := spec(job=Job.UNDO))
    await until(runner, undo, lambda progress: progress.blocked)

    await other.start(later := spec(conversation="c3"))
    await until(other, later, lambda progress: progress.blocked)
    await runner.cancel((undo if undo_is_stopped else first).run_id)
    await asyncio.gather(outcome_of(runner, undo), outcome_of(other, later))
    assert ("made" in (tmp_path / "seen").read_text()) == undo_is_stopped
