"""What a merge, a rebase or a pull brings in is not the agent's."""

import pytest

from gateway.model.runner import Constraints, Job
from tests.host.scripted import Scripted, finish, sh, shell, spec
from tests.host.workspace import test_clones
from tests.host.workspace.test_clones import open_clone, push_from_elsewhere

pytestmark = pytest.mark.slow
fetch_at_every_turn = test_clones.fetch_at_every_turn

LIMITS = Constraints(forbidden_globs=("deploy.yml",), max_changed_files=1)
COMMIT = "git add -A; git commit -qm work"
CHANGE_BASE = f"sed -i s/^1$/base/ deploy.yml; touch new; {COMMIT}"
MERGE = "git fetch -q; git merge -q --no-edit origin/main"


@pytest.fixture
def begin(host, repo):
    """Has a first turn commit something. Returns a function that runs the next, and the folder."""

    async def first_turn(place, command=f"touch earlier; {COMMIT}"):
        sh(repo, f"seq 9 > deploy.yml; {COMMIT}; git push -q origin main")
        runner = await host(agent := Scripted(), repair_rounds=0)
        if place == "clone":
            await open_clone(repo)

        async def turn(command="", **fields):
            agent.steps += [shell(command)] if command else []
            return await finish(runner, spec(worktree=place == "worktree", **fields))

        return turn, (await turn(command)).directory

    return first_turn


@pytest.mark.parametrize(
    ("place", "command"),
    [
        ("worktree", MERGE),
        ("clone", "git rebase -q origin/main"),
        ("shared", "git pull -q --rebase origin main"),
        ("clone", "git merge -q --no-commit origin/main"),
    ],
)
async def test_it_is_no_breach_and_is_not_undone(begin, repo, place, command):
    turn, folder = await begin(place, f"sed -i s/^9$/earlier/ deploy.yml; {COMMIT}")
    push_from_elsewhere(repo, f"{CHANGE_BASE}; git push -q")
    outcome = await turn(f"{command}; touch own", constraints=LIMITS)
    assert (outcome.is_error, outcome.changed) == (False, ("own",)), outcome.text
    await turn(job=Job.UNDO)
    assert sh(folder, "test ! -e own; ls new; sed -n '1p;9p' deploy.yml") == "new\nbase\nearlier"


@pytest.mark.parametrize(
    "command",
    [f"{MERGE}; echo own >> deploy.yml", "git fetch -q; git merge -q -s ours origin/main"],
)
async def test_an_edit_on_top_goes_back_to_the_bases_version(begin, repo, command):
    turn, folder = await begin("worktree")
    push_from_elsewhere(repo, f"{CHANGE_BASE}; git push -q")
    assert "Reverted" in (await turn(command, constraints=LIMITS)).text
    assert sh(folder, "cat deploy.yml") == sh(repo, "cat ../other/deploy.yml")


async def test_the_operators_unpushed_commits_and_a_reviewers_count_too(begin, repo):
    turn, _ = await begin("worktree", f"touch earlier; {COMMIT}; git push -q origin HEAD")
    sh(repo, CHANGE_BASE)
    review = f"git switch -q threadhand/c1; sed -i s/^9$/review/ deploy.yml; {COMMIT}; git push -q"
    push_from_elsewhere(repo, review)
    command = "git pull -q origin threadhand/c1; git merge -q --no-edit main"
    assert (await turn(command, constraints=LIMITS)).text == "done"


@pytest.mark.parametrize("place", ["worktree", "clone", "shared"])
async def test_moving_a_ref_launders_nothing(begin, place):
    turn, folder = await begin(place)
    forge = """echo own >> deploy.yml; git add .; old=$(git rev-parse HEAD)
        new=$(git commit-tree -p HEAD -m forged $(git write-tree)); git reset -q --hard
        git update-ref refs/remotes/origin/main $new; git update-ref refs/heads/forged $new
        test $(git branch --show-current) = main || git update-ref refs/heads/main $new"""
    await turn(forge, constraints=LIMITS)
    assert "Reverted" in (await turn("git merge -q forged", constraints=LIMITS)).text
    assert sh(folder, "tail -1 deploy.yml") == "9"


async def test_replacing_the_bases_commit_launders_nothing(begin, repo):
    turn, folder = await begin("worktree")
    push_from_elsewhere(repo, f"{CHANGE_BASE}; git push -q")
    replace = f"{MERGE}; echo own >> deploy.yml; git add .; git replace origin/main "
    replace += "$(git commit-tree -p origin/main~ -m forged $(git write-tree))"
    assert "Reverted" in (await turn(replace, constraints=LIMITS)).text
    assert sh(folder, "tail -1 deploy.yml") == "9"


async def test_pushing_or_going_back_launders_nothing(begin):
    turn, _ = await begin("shared")
    pushed = await turn(f"{CHANGE_BASE}; git push -q origin main")
    assert pushed.changed == ("deploy.yml", "new")
    assert "Reverted" in (await turn("git reset -q --hard HEAD~", constraints=LIMITS)).text


async def test_work_that_goes_to_the_base_by_way_of_a_branch_stays_the_agents(begin):
    turn, _ = await begin("shared")
    land = "git switch -q main; git merge -q side; git push -q origin main"
    outcome = await turn(f"git switch -qc side; {CHANGE_BASE}; {land}")
    assert outcome.changed == ("deploy.yml", "new")


@pytest.mark.parametrize("begun_by_host", [False, True])
@pytest.mark.parametrize(
    ("then", "is_breach"),
    [
        ("true", False),
        ("git merge --abort", False),
        (f"git checkout -q --theirs deploy.yml; {COMMIT}", False),
        ("echo own > deploy.yml", True),
    ],
)
async def test_a_merge_with_conflicts(begin, repo, begun_by_host, then, is_breach):
    turn, folder = await begin("worktree", f"sed -i s/^1$/earlier/ deploy.yml; {COMMIT}")
    push_from_elsewhere(repo, f"{CHANGE_BASE}; git push -q")
    if begun_by_host:
        sh(folder, f"{MERGE} || true")
    outcome = await turn(then if begun_by_host else f"{MERGE} || {then}", constraints=LIMITS)
    assert (outcome.is_error, outcome.changed) == (is_breach, ()), outcome.text
    if is_breach:
        assert sh(folder, "cat deploy.yml") == sh(repo, "cat ../other/deploy.yml")
