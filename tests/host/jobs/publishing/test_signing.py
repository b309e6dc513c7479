"""The key is only in a real ssh-agent."""

import os
import subprocess
import tempfile
from dataclasses import replace

import pytest

from backends.process.environment import agent_environment
from backends.types import Access
from gateway.host.agent.unsigned import with_unsigned_commits
from gateway.model.publishing import Publishing
from gateway.model.runner import Job
from tests.host.scripted import ALLOW, CAPABLE, Scripted, finish, make_settings, sh, shell, spec

pytestmark = pytest.mark.slow

CONFINED = replace(CAPABLE, sandbox=True)


@pytest.fixture
def socket(tmp_path, repo):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        path = os.path.join(folder, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                sh(
                    repo,
                    f"""ssh-keygen -q -t ed25519 -N '' -f ../key
                    SSH_AUTH_SOCK={path} ssh-add -q ../key; rm ../key
                    echo "op@example.com $(cat ../key.pub)" > ../signers
                    git config user.name op; git config user.email op@example.com
                    git config gpg.format ssh; git config user.signingKey {tmp_path}/key.pub
                    git config commit.gpgSign true
                    echo 'test -z "$SSH_AUTH_SOCK"' > .git/hooks/pre-commit
                    chmod +x .git/hooks/pre-commit""",
                )
                yield path
            finally:
                agent.terminate()


def history(repo, commit):
    """G is a good signature, and N none."""
    signers = f"-c gpg.ssh.allowedSignersFile={repo.parent}/signers"
    log = f"git {signers} log --topo-order --format='%G? %an %cn %s' {commit}"
    return sorted(sh(repo.parent / "remote.git", log).splitlines())


@pytest.mark.parametrize(("sandbox", "access"), [("off", Access.FULL), ("bubblewrap", Access.AUTO)])
async def test_our_commits_are_signed_and_others_are_left_alone(
    host, repo, socket, sandbox, access
):
    sh(
        repo.parent,
        """git clone -q remote.git b; cd b; git commit -qm theirs --allow-empty
        git push -q origin HEAD:side; git -C ../work fetch -q""",
    )
    work = """git config commit.gpgSign | grep -q true && unsigned=--no-gpg-sign
        echo 1 > one; git add .; git commit -q $unsigned -m one
        git merge -q $unsigned -m merge origin/side; echo 2 > two"""
    agent = Scripted(shell(work), shell("echo 3 > three"), capabilities=CONFINED)
    runner = await host(agent, sandbox=sandbox, environ={"SSH_AUTH_SOCK": socket})
    usual = {"worktree": True, "access": access}
    await finish(runner, spec(**usual))
    first = await finish(runner, spec("Two", job=Job.PUBLISH, budget_usd=0, **usual), ALLOW)
    assert not first.is_error, first.text
    assert history(repo, first.commit) == [
        "G alice op merge",
        "G alice op one",
        "G op op Two",
        "N alice alice first",
        "N alice alice theirs",
    ]
    assert sh(first.directory, "git rev-parse HEAD; git status --porcelain") == first.commit

    usual["publishing"] = Publishing(branch=first.published.branch)
    await finish(runner, spec(**usual))
    assert "added to your branch" not in agent.requests[1].prompt
    second = await finish(runner, spec("Three", job=Job.PUBLISH, budget_usd=0, **usual), ALLOW)
    assert sh(second.directory, "git rev-parse HEAD^") == first.commit
    assert "G op op Three" in history(repo, second.commit)


async def test_without_the_key_nothing_is_pushed(host, repo, socket):
    runner = await host(Scripted(shell("echo 1 > one")))
    await finish(runner, spec(worktree=True))
    outcome = await finish(runner, spec(job=Job.PUBLISH, budget_usd=0, worktree=True), ALLOW)
    assert outcome.is_error and "SSH_AUTH_SOCK" in outcome.text
    assert sh(repo.parent / "remote.git", "git branch") == "* main"


async def test_an_agent_can_commit_without_the_socket(tmp_path, repo, socket):
    async def commits(directory, **fields):
        settings = make_settings(tmp_path, **fields)
        config = await with_unsigned_commits(settings.backend_config("claude"), settings)
        argv = ["git", "commit", "-q", "--allow-empty", "-m", "by the agent"]
        return subprocess.run(argv, cwd=directory, env=agent_environment(config)).returncode == 0

    sh(repo, "git worktree add -q ../own")
    assert await commits(tmp_path / "own")
    assert not await commits(repo)  # we know of no socket, so the operator's setting stands
    assert await commits(repo, workspace_dir=repo, environ={"SSH_AUTH_SOCK": socket})
