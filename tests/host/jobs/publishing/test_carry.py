"""`!pr` from a conversation that works in the shared checkout."""

import pytest

from gateway.model.runner import Job
from tests.host.scripted import ALLOW, DENY, Scripted, finish, sh, shell, spec

pytestmark = pytest.mark.slow

STATE = "git rev-parse HEAD; git status --porcelain; git diff"
UNPUBLISHED = "git status --porcelain; git rev-list HEAD --not --remotes"


def pr():
    return spec("Title", job=Job.PUBLISH, budget_usd=0)


@pytest.fixture
def shared(repo):
    sh(repo, "seq 20 > lines; git add .; git commit -qm lines; git push -q origin main")
    return repo


def worktree_of(shared):
    (worktree,) = shared.parent.glob("data/worktrees/*/c1")
    return worktree


def on_remote(shared, command):
    sh(
        shared.parent,
        f"git clone -q remote.git b; cd b; {command}; git commit -qam moved; git push -q",
    )


async def test_only_its_own_changes_are_carried_onto_a_base_that_has_moved(host, shared):
    first = shell("sed -i s/^1$/mine/ lines; git rm -q README; git commit -qam committed")
    second = shell("sed -i s/^5$/mine/ lines; echo new > new.sh; chmod +x new.sh")
    runner = await host(Scripted(first, second), sandbox="bubblewrap")
    await finish(runner, spec())
    sh(shared, "sed -i s/^10$/colleague/ lines; git commit -qam unpushed; echo x > theirs")
    await finish(runner, spec())
    on_remote(shared, "sed -i s/^20$/moved/ lines")
    before = sh(shared, STATE)

    await finish(runner, pr(), DENY)
    assert sh(worktree_of(shared), UNPUBLISHED) == ""

    outcome = await finish(runner, pr(), ALLOW)
    remote = shared.parent / "remote.git"
    changed = sh(remote, f"git diff --name-status main {outcome.commit}")
    assert changed.split() == ["D", "README", "M", "lines", "A", "new.sh"]
    assert sh(remote, f"git show {outcome.commit}:lines | grep '[a-z]'") == "mine\nmine\nmoved"
    assert sh(remote, f"git ls-tree {outcome.commit} new.sh").startswith("100755")
    assert sh(remote, f"git rev-list --count main..{outcome.commit}") == "1"
    assert sh(outcome.directory, "git rev-parse HEAD; git status --porcelain") == outcome.commit
    assert sh(shared, STATE) == before


async def test_a_conflict_is_named_and_leaves_nothing_behind(host, shared):
    runner = await host(Scripted(shell("sed -i s/^1$/mine/ lines; echo new > new.py")))
    await finish(runner, spec())
    on_remote(shared, "sed -i s/^1$/moved/ lines")
    outcome = await finish(runner, pr(), ALLOW)
    assert outcome.is_error and "changes to `lines` conflict with `main`" in outcome.text
    assert sh(worktree_of(shared), UNPUBLISHED) == ""


async def test_what_a_kill_left_half_done_is_done_again(host, shared):
    runner = await host(Scripted(shell("echo new > new.py")))
    await finish(runner, spec())
    await finish(runner, pr(), DENY)
    half_done = 'echo half > new.py; rm lines; touch stray "$(git rev-parse --git-dir)/index.lock"'
    sh(worktree_of(shared), half_done)
    outcome = await finish(runner, pr(), ALLOW)
    patch = sh(shared.parent / "remote.git", f"git diff main {outcome.commit} | grep '^[-+]'")
    assert patch.splitlines() == ["--- /dev/null", "+++ b/new.py", "+new"]
