"""Who waits for whom in a directory."""

import asyncio

import pytest

from backends.types import Access, ToolKind, ToolState
from gateway.model.runner import Job
from tests.host.scripted import (
    ALLOW,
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


@pytest.mark.slow
async def test_looking_does_not_wait_for_the_set_up_command(host, repo):
    sh(repo, f"{SKILL}; echo not-this-task >> README")
    runner = await host(Scripted(), worktree_setup_command="sleep 300")
    await runner.start(turn := task())
    await until(runner, turn, lambda progress: "set-up" in progress.step)
    await check_that_looking_answers(runner)


@pytest.mark.slow
async def test_looking_starts_no_set_up(host, repo, tmp_path):
    sh(repo, SKILL)
    runner = await host(Scripted(), worktree_setup_command=f"touch {tmp_path}/set-up")
    await check_that_looking_answers(runner)
    assert not (tmp_path / "set-up").exists()
    assert "threadhand/" not in sh(repo, "git branch")


@pytest.mark.slow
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


@pytest.mark.slow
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


async def hold_a_card_under_a_contract(host):
    async def ask(request, on_event, authorize):
        await authorize(bash("1", "make deploy"))
        return await shell("touch src/api/new")(request, on_event, authorize)

    holder = await host(Scripted(ask))
    await holder.start(turn := spec(access=Access.ASK, scope=("src/api/**",)))
    await until(holder, turn, lambda progress: progress.requests)
    return holder, turn


@pytest.mark.slow
@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.FULL])
async def test_a_question_is_answered_while_a_card_is_open(host, repo, access):
    await hold_a_card_under_a_contract(host)
    other = await host(agent := Scripted("it is 4"))
    async with asyncio.timeout(30):
        outcome = await finish(other, spec(conversation="c2", access=access))
    assert (outcome.text, agent.requests[0].access) == ("it is 4", Access.READ_ONLY)
    assert bool(outcome.notices) == (access is Access.FULL)


@pytest.mark.slow
@pytest.mark.parametrize("tries_to_edit", [False, True])
async def test_a_turn_that_must_write_goes_on_after_the_card(host, repo, tries_to_edit):
    async def find_that_it_must_write(request, on_event, authorize):
        if not tries_to_edit:
            assert "I will wait for write access" in request.prompt
            return "That means editing README, so I will wait for write access."
        edit = ToolState(id="1", name="Edit", kind=ToolKind.EDIT, paths=("README",))
        assert not (await authorize(edit)).allowed
        return "I could not."

    holder, first = await hold_a_card_under_a_contract(host)
    other = await host(agent := Scripted(find_that_it_must_write, shell("echo x >> README")))
    await other.start(second := spec(conversation="c2"))
    async with asyncio.timeout(30):
        await until(other, second, lambda progress: progress.blocked and progress.charges)
    outcomes = await asyncio.gather(outcome_of(holder, first, ALLOW), outcome_of(other, second))
    assert [outcome.changed for outcome in outcomes] == [("src/api/new",), ("README",)]
    assert (agent.requests[1].access, agent.requests[1].session_id) == (Access.FULL, "claude-1")
    assert "The directory is free now" in agent.requests[1].prompt
