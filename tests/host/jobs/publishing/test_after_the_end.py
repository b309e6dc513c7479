"""What follows a pull request that was merged or closed, on a real Gitea."""

from dataclasses import replace

import pytest

from gateway.model.forge import PullRequestLink
from gateway.model.runner import Job
from tests.forge.rigs import OWNER
from tests.host.jobs.publishing.team import BRANCH, COMMIT, Team
from tests.host.scripted import sh

pytestmark = pytest.mark.slow


def team_on(gitea, host, work, kind):
    project = gitea.new_project()
    url = gitea.writers_url(project)
    sh(work, f"git clone -q {url} .")
    settings = {name.lower(): value for name, value in gitea.environ.items()}
    return Team(host, work, kind, **settings), project


def commits_of(work, branch):
    """Each one's subject and files, on top of the newest `main`."""
    check = f"git fetch -q; git merge-base --is-ancestor origin/main origin/{branch}"
    log = f"git log --format=%s --name-only origin/main..origin/{branch}"
    return sh(work, f"{check}; {log}").split()


@pytest.mark.parametrize(("kind", "how"), [("clone", "squash"), ("worktree", "merge")])
async def test_after_a_merge_only_newer_work_is_published(gitea, host, work, kind, how):
    team, project = team_on(gitea, host, work, kind)
    first = (await team.ship("echo one > a; touch b")).published
    gitea.push(project, BRANCH, {"b": "the reviewer's\n"})
    gitea.push(project, "main", {"other": "work\n"})
    await team.work(f"echo two > a; {COMMIT} own; touch c")
    gitea.merge(first.pull_request, how)
    if how != "merge":
        gitea.call(OWNER, "DELETE", project, f"branches/{BRANCH}")
    ended = replace(team.publishing, has_ended=True)
    diff = (await team.run(team.turn(job=Job.DIFF, publishing=ended))).text
    assert "-one\n+two" in diff and "2 files changed" in diff
    assert "was merged" in (await team.fix()).text

    second = (await team.pr()).published
    assert second.is_new and second.pull_request != first.pull_request
    assert (second.branch, team.cards[0].pull_request) == (f"{BRANCH}-2", None)
    assert commits_of(work, second.branch) == ["Work", "a", "c"]
    if kind == "worktree":
        assert (await team.ship("touch d")).published.pull_request == second.pull_request


async def pushed_with_none_opened(gitea, team, project, command):
    gitea.call(OWNER, "PATCH", project, "", {"has_pull_requests": False})
    assert not (await team.ship(command)).published.pull_request
    gitea.call(OWNER, "PATCH", project, "", {"has_pull_requests": True})


def open_by_hand(gitea, project):
    fields = {"head": BRANCH, "base": "main", "title": "By hand"}
    return PullRequestLink(project, gitea.call(OWNER, "POST", project, "pulls", fields)["number"])


async def test_a_pull_request_that_we_never_knew_of_was_merged(gitea, host, work):
    team, project = team_on(gitea, host, work, "worktree")
    await pushed_with_none_opened(gitea, team, project, "touch a")
    link = open_by_hand(gitea, project)
    gitea.merge(link, "squash")

    nothing = await team.pr()
    assert f"{link.url} was merged" in nothing.text and not nothing.published
    second = (await team.ship("touch b")).published
    assert second.branch != BRANCH and commits_of(work, second.branch) == ["Work", "b"]


async def test_an_older_pull_request_from_a_branch_of_that_name_is_not_ours(gitea, host, work):
    team, project = team_on(gitea, host, work, "worktree")
    other = gitea.writers_url(project)
    sh(work.parent, f"git clone -q {other} other; cd other; touch x; {COMMIT} x")
    sh(work.parent / "other", f"git push -q origin HEAD:{BRANCH}")
    gitea.merge(open_by_hand(gitea, project), "squash")
    gitea.call(OWNER, "DELETE", project, f"branches/{BRANCH}")

    await pushed_with_none_opened(gitea, team, project, "touch a")
    published = (await team.pr()).published
    assert published.is_new and commits_of(work, published.branch) == ["Work", "a"]


async def test_a_pull_request_is_opened_late_retitled_and_made_anew(gitea, host, work):
    team, project = team_on(gitea, host, work, "worktree")
    await pushed_with_none_opened(gitea, team, project, "touch a")
    link = (await team.pr()).published.pull_request
    assert not team.cards

    assert f"Retitled {link.url}" in (await team.pr(title="Better")).text and not team.cards
    assert gitea.call(OWNER, "GET", project, f"pulls/{link.number}")["title"] == "Better"

    await team.work("touch b")
    again = (await team.pr(meanwhile=lambda: gitea.close(link))).published
    assert again.is_new and "was closed" in " ".join(team.cards[-1].remarks)
    assert commits_of(work, again.branch) == ["Work", "b", "Work", "a"]
