"""When a turn's first checkpoint is taken: beside the prompt, or before it."""

import asyncio
import os
from dataclasses import replace

import pytest

from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.model.runner import Constraints, Job
from tests.host.scripted import CAPABLE, Scripted, bash, cut_short, finish, outcome_of, sh, spec
from tests.standins.chat import until

EARLY = replace(CAPABLE, awaits_checkpoint=True)


class SlowCheckpoints:
    """No checkpoint is taken until `go` is set."""

    def __init__(self, monkeypatch):
        self.is_waiting, self.go = False, asyncio.Event()
        take = Checkpoints.take

        async def take_later(*arguments, **options):
            self.is_waiting = True
            await self.go.wait()
            return await take(*arguments, **options)

        monkeypatch.setattr(Checkpoints, "take", take_later)


@pytest.fixture
def checkpoints(monkeypatch):
    return SlowCheckpoints(monkeypatch)


async def asks_and_writes(request, on_event, authorize):
    await authorize(bash("1", "echo new > README"))
    sh(request.directory, "echo new > README")
    return "done"


async def test_the_agent_is_prompted_first_and_its_tool_call_waits(host, repo, checkpoints):
    agent = Scripted(asks_and_writes, capabilities=EARLY)
    runner, turn = await host(agent), spec()
    await runner.start(turn)
    await until(lambda: checkpoints.is_waiting)
    assert agent.requests
    assert (repo / "README").read_text() == "readme\n"
    checkpoints.go.set()
    assert (await outcome_of(runner, turn)).changed == ("README",)


@pytest.mark.parametrize(
    ("capabilities", "fields"),
    [(CAPABLE, {}), (EARLY, {"constraints": Constraints(allowed_globs=("README",))})],
    ids=["a backend that may write unasked", "a contract"],
)
async def test_else_the_prompt_waits(host, repo, checkpoints, capabilities, fields):
    agent = Scripted(asks_and_writes, capabilities=capabilities)
    runner, turn = await host(agent), spec(**fields)
    await runner.start(turn)
    await until(lambda: checkpoints.is_waiting)
    assert not agent.requests
    checkpoints.go.set()
    assert (await outcome_of(runner, turn)).changed == ("README",)


async def test_a_turn_that_had_no_chance_to_write_is_not_blamed_for_a_persons_edit(
    host, repo, tmp_path
):
    async def only_talks(request, on_event, authorize):
        await until(lambda: list(tmp_path.glob("data/checkpoints/c1/turns-*/*.json")))
        sh(repo, "echo by hand > README")
        return "done"

    runner = await host(Scripted(only_talks, capabilities=EARLY))
    assert (await finish(runner, spec())).text == "done"
    assert "nothing to undo" in (await finish(runner, spec(job=Job.UNDO))).text


async def test_a_turn_that_runs_again_lists_what_it_wrote_before(host, repo):
    turn = spec()
    await cut_short(host, "echo new > README", turn)
    runner = await host(Scripted("It was done already.", capabilities=EARLY))
    assert (await finish(runner, replace(turn, interrupted=()))).changed == ("README",)


async def test_a_stop_does_not_wait_for_it(host, repo, checkpoints):
    runner, turn = await host(Scripted(asks_and_writes, capabilities=EARLY)), spec()
    await runner.start(turn)
    await until(lambda: checkpoints.is_waiting)
    await runner.cancel(turn.run_id)
    assert (await outcome_of(runner, turn)).stopped
    assert (repo / "README").read_text() == "readme\n"


async def test_the_turn_goes_on_if_it_fails(host, repo):
    (repo / ".git/index").write_text("damaged")
    outcome = await finish(await host(Scripted(asks_and_writes, capabilities=EARLY)), spec())
    assert outcome.text == "done"
    assert "I cannot list or undo" in outcome.notices[0]


async def test_git_soon_stops_reading_every_file_of_a_new_worktree(host, repo, tmp_path):
    runner = await host(Scripted("one", "two", "three"))
    await finish(runner, spec(worktree=True))
    index = repo / ".git/worktrees/c1/index"
    # As if the files and the index had been written in one second, a while ago.
    [directory] = tmp_path.glob("data/worktrees/*/c1")
    sh(directory, "git ls-files | xargs touch -d @1000000000; git update-index -q --refresh")
    os.utime(index, (10**9, 10**9))

    await finish(runner, spec(worktree=True))
    assert index.stat().st_mtime > 10**9
    os.utime(index, (10**9, 10**9))
    await finish(runner, spec(worktree=True))
    assert index.stat().st_mtime == 10**9
