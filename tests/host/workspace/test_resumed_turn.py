"""A turn that ended in order and runs again, as after parking or `Continue`."""

from dataclasses import replace

import pytest

from gateway.model.runner import Job
from tests.host.scripted import Scripted, finish, sh, shell, spec

pytestmark = pytest.mark.slow


async def test_it_is_not_blamed_for_what_others_did_between_its_runs(host, repo):
    runner = await host(Scripted(shell("echo 1 >> src/api/a.py"), shell("echo 2 > src/api/b.py")))
    turn = spec(scope=("src/api/**",))
    await finish(runner, turn)
    sh(repo, "echo theirs >> README")
    outcome = await finish(runner, replace(turn, run_id="again", interrupted=()))
    assert not outcome.is_error
    assert outcome.changed == ("src/api/a.py", "src/api/b.py")

    await finish(runner, spec(job=Job.UNDO))
    assert sh(repo, "git status --short") == "M README"


async def test_a_file_that_both_runs_changed_is_undone_to_before_the_first(host, repo):
    steps = shell("echo 1 >> README; touch scratch"), shell("echo 2 >> README; rm scratch")
    runner = await host(Scripted(*steps))
    turn = spec()
    await finish(runner, turn)
    outcome = await finish(runner, replace(turn, run_id="again", interrupted=()))
    assert outcome.changed == ("README",)
    await finish(runner, spec(job=Job.UNDO))
    assert sh(repo, "git status --short") == ""


async def test_undo_keeps_what_someone_else_wrote_into_its_file_between_its_runs(host, repo):
    runner = await host(Scripted(shell("echo 1 >> README"), shell("echo 2 >> README")))
    turn = spec()
    await finish(runner, turn)
    sh(repo, "echo theirs >> README")
    await finish(runner, replace(turn, run_id="again", interrupted=()))
    await finish(runner, spec(job=Job.UNDO))
    assert (repo / "README").read_text() == "readme\n1\ntheirs\n"
