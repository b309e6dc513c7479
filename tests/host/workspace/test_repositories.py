"""Bases, repositories that are named by URL, and checkouts that start from a pull request."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

import pytest

from gateway.host.host import Host
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.filling import room
from gateway.host.workspace.git.logins import with_forge_logins
from gateway.model.forge import PullRequestLink
from gateway.model.publishing import Publishing, Repository
from gateway.model.runner import Job
from tests.forge.rigs import WRITER
from tests.host.scripted import (
    ALLOW,
    DENY,
    Scripted,
    finish,
    make_settings,
    outcome_of,
    sh,
    shell,
    spec,
    until,
)
from tests.host.workspace.test_clones import COMMIT, agent, push_from_elsewhere
from tests.host.workspace.test_worktrees import script
from tests.programs import forge_tool, program

pytestmark = pytest.mark.slow


def by_url(url, name="api", *, base="", setup=None, **fields):
    return spec(repository=Repository(name=name, url=str(url), base=base, setup=setup), **fields)


@pytest.fixture
def remote(repo):
    """It has the branch `stable` too, which the operator's checkout has not fetched."""
    push_from_elsewhere(repo, f"touch stable; {COMMIT} stable; git push -q origin HEAD:stable")
    return repo.parent / "remote.git"


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_names_share_a_path_and_each_starts_from_its_own_base(host, remote, kind):
    if kind == "clone":
        program("bwrap")
    sandbox = "bubblewrap" if kind == "clone" else "off"
    runner = await host(agent("a", "b"), sandbox=sandbox, worktree_setup_command="touch usual.log")

    def turn(base, **fields):
        repository = Repository(name=base, base=base, setup="touch own.log" if base else None)
        own = {"worktree": True, "within_boundary": kind == "clone"}
        return spec(conversation=base or "usual", repository=repository, **own, **fields)

    usual, stable, typo = [await finish(runner, turn(base)) for base in ("", "stable", "stabel")]
    assert (usual.base, sh(usual.directory, "echo *")) == ("main", "README src usual.log")
    assert (stable.base, sh(stable.directory, "echo *")) == ("stable", "README own.log src stable")
    assert "no changes" in (await finish(runner, turn("stable", job=Job.DIFF))).text
    assert typo.is_error and "`stabel` was not found" in typo.text


async def test_a_worktree_that_was_made_for_a_denied_push_is_only_a_copy(host, repo, tmp_path):
    runner = await host(Scripted(shell("touch a"), "Add a"))
    await finish(runner, spec(job=Job.PUBLISH), DENY)
    assert "c1" not in sh(repo, "git worktree list")
    await finish(runner, spec())
    outcome = await finish(runner, spec(job=Job.PUBLISH), DENY)
    assert "c1" in sh(repo, "git worktree list")
    assert (outcome.directory, outcome.branch, outcome.base) == (str(repo), "", "main")

    [marker] = tmp_path.glob("data/worktrees/*/c1.used")
    (marker.with_suffix("") / "a").touch()
    os.utime(marker, (0, 0))
    await Host(make_settings(tmp_path), repo, {}, None).tidy()
    assert "c1" not in sh(repo, "git worktree list") and (repo / "a").exists()


async def test_a_url_is_cloned_once_for_all_its_names_and_deleted_when_unused(
    host, repo, remote, tmp_path
):
    deny = """mkdir .claude; echo '{"permissions": {"deny": 1}}' > .claude/settings.json"""
    push_from_elsewhere(repo, f"{deny}; {COMMIT} rules; git push -q origin main HEAD:threadhand/x")
    runner = await host(Scripted("a", "b", "c", shell("rm -r .claude"), "d"))
    assert "first needs it" in (await finish(runner, by_url(remote, job=Job.DIFF))).text
    first, second = await asyncio.gather(
        *(finish(runner, by_url(remote, conversation=name)) for name in ("c1", "c2"))
    )
    other = await finish(runner, by_url(remote, "old", base="stable", conversation="c3"))
    assert first.directory != second.directory and (first.base, other.base) == ("main", "stable")
    assert sh(first.directory, "git branch -r --list '*/x'; cat README") == "readme"
    assert Path(other.directory, "stable").exists()
    objects = [path for path in tmp_path.glob("data/**/objects/*/*") if path.parent.name != "info"]
    assert all("mirrors" in path.parts for path in objects)
    readme = sh(repo, "git rev-parse HEAD:README")
    assert len({path.stat().st_ino for path in objects if path.name == readme[2:]}) == 1

    # The base branch's rules are read, whatever the agent does to its own copy.
    await finish(runner, by_url(remote))
    assert "deny rules" in (await finish(runner, by_url(remote))).notices[0]

    for _ in range(2):
        for path in tmp_path.glob("data/*/*/*"):
            os.utime(path, (0, 0))
        await Host(make_settings(tmp_path), repo, {}, None).tidy()
    assert [path.name for path in tmp_path.glob("data/repositories/*/*")] == ["api"]
    assert len(list(tmp_path.glob("data/mirrors/*"))) == 1
    sh(first.directory, "git fsck")


async def test_a_url_that_cannot_be_cloned_says_why_and_works_once_it_is_mended(
    host, repo, remote, tmp_path
):
    runner = await host(Scripted("ok"))
    url = tmp_path / "new.git"
    assert "Check the repository's `url`" in (await finish(runner, by_url(url))).text
    sh(tmp_path, "git init -q --bare -b trunk new.git")
    assert "Push a first commit" in (await finish(runner, by_url(url))).text
    sh(repo, "git push -q ../new.git main:trunk")
    assert "`main` was not found" in (await finish(runner, by_url(url, base="main"))).text
    outcome = await finish(runner, by_url(url))
    assert (outcome.text, outcome.base) == ("ok", "trunk")


async def test_a_conversation_follows_a_moved_url_but_not_to_another_project(
    host, remote, tmp_path
):
    runner = await host(Scripted(shell("touch a"), shell("test -e a"), "new"))
    before = await finish(runner, by_url(remote))
    moved = remote.rename(tmp_path / "moved.git")
    after = await finish(runner, by_url(moved))
    assert (after.text, after.directory) == ("done", before.directory)
    assert sh(after.directory, "git remote get-url origin") == str(moved)

    sh(tmp_path, f"git init -q -b main unrelated; cd unrelated; touch u; {COMMIT} u")
    assert "shares no history" in (await finish(runner, by_url(tmp_path / "unrelated"))).text
    new = await finish(runner, by_url(tmp_path / "unrelated", conversation="c2"))
    assert sh(new.directory, "echo *; git branch -r --list '*stable'") == "u"


async def test_a_slow_clone_shows_progress_and_can_be_stopped(host, remote, tmp_path, monkeypatch):
    monkeypatch.setattr(room, "REPORT_SECONDS", 0.05)
    runner = await host(Scripted("ok"))
    script(tmp_path / "slow", f"touch {tmp_path}/asked; sleep 600")
    config = tmp_path / "home/.gitconfig"
    config.write_text(f"[uploadpack]\npackObjectsHook = {tmp_path}/slow\n")
    await runner.start(turn := by_url(remote))
    await until(
        runner, turn, lambda progress: "MiB" in progress.step and (tmp_path / "asked").exists()
    )
    await runner.cancel(turn.run_id)
    assert (await outcome_of(runner, turn)).stopped

    config.unlink()
    [mirror] = tmp_path.glob("data/mirrors/*")
    sh(mirror, "mkdir -p refs/remotes/origin; touch refs/remotes/origin/main.lock")  # as of a kill
    assert (await finish(runner, by_url(remote))).text == "ok"


@pytest.mark.parametrize("login", ["GITEA_TOKEN", "in the URL"])
async def test_a_private_repository_is_cloned_and_its_token_is_left_nowhere(
    host, gitea, tmp_path, login
):
    project = gitea.new_project()
    url, token = gitea.remote_url(project), gitea.environ["GITEA_TOKEN"]
    settings = {"gitea_url": gitea.server.url, "gitea_token": token}
    if login == "in the URL":
        url, token, settings = gitea.writers_url(project), gitea.server.tokens[WRITER], {}
    runner = await host(Scripted(shell("touch a"), "Add a"), **settings)
    (tmp_path / "home/.gitconfig").write_text("[credential]\nhelper = store\n")
    first = await finish(runner, by_url(url, setup="env > env.txt"))
    assert first.text.startswith("done"), first.text
    script(Path(first.directory, ".git/hooks/pre-push"), f"env > {tmp_path}/hook.txt")
    pushed = await finish(runner, by_url(url, job=Job.PUBLISH), ALLOW)
    assert pushed.commit in sh(tmp_path, f"git ls-remote {gitea.writers_url(project)}"), pushed.text
    assert pushed.commit and (tmp_path / "hook.txt").exists()
    assert not sh(tmp_path, f"grep -rl {token} . || true")


@pytest.mark.parametrize("own_helper", [False, True])
async def test_gh_logs_in_to_github_only_if_git_has_no_helper(tmp_path, own_helper):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gh").symlink_to(forge_tool("gh"))
    if own_helper:
        (tmp_path / ".gitconfig").write_text("[credential]\nhelper = store\n")
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HOME": str(tmp_path)}
    tokens = {"GH_TOKEN": "dummy-token", "GH_ENTERPRISE_TOKEN": "dummy-token"}
    plain = CommandRunner(env=env | {"GIT_TERMINAL_PROMPT": "0"}, credentials=tokens, timeout=60)
    online = with_forge_logins(plain, "", "").online(60)

    async def knows(server):  # this asks the helpers, and connects to nothing
        request = f"url=https://{server}/team/api.git\n\n".encode()
        filled = await online.run(["git", "credential", "fill"], tmp_path, stdin=request)
        return b"password=dummy-token" in filled.stdout

    assert (await knows("github.com"), await knows("git.test")) == (not own_helper, False)


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_a_task_starts_from_a_pull_request_of_this_project_only(host, gitea, work, kind):
    project, other = gitea.new_project(), gitea.new_project()
    gitea.push(project, "fix/login", {"theirs.txt": "theirs"})
    body = {"head": "fix/login", "base": "main", "title": "Fix"}
    link = PullRequestLink(project, gitea.call(WRITER, "POST", project, "pulls", body)["number"])
    url = gitea.remote_url(project)
    sh(work, f"git clone -q --single-branch {gitea.writers_url(project)} .")
    sh(work, f"git remote set-url origin {url}")
    token = gitea.environ["GITEA_TOKEN"]
    runner = await host(Scripted("a", "b"), gitea_url=gitea.server.url, gitea_token=token)

    async def start(conversation, branch, link):
        publishing = Publishing(branch=branch, base="main", pull_request=link)
        fields = {"conversation": conversation, "publishing": publishing, "worktree": True}
        return await finish(runner, by_url(url, **fields) if kind == "clone" else spec(**fields))

    outcome = await start("c1", "fix/login", link)
    assert sh(outcome.directory, "git branch --show-current; cat t*") == "threadhand/c1\ntheirs"
    assert "belongs to" in (await start("c2", "fix/login", replace(link, project=other))).text
    assert "no branch `gone`" in (await start("c3", "gone", link)).text
    gitea.close(link)
    ended = await start("c3", "gone", link)
    assert ended.text == "b" and "is closed" in ended.notices[0]
    assert not os.path.exists(f"{ended.directory}/theirs.txt")
