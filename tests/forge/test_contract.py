"""What the rest of the product may expect of any forge."""

import asyncio
from dataclasses import dataclass

import pytest

from gateway.forge.forges import Forges
from gateway.forge.interface import (
    CheckState,
    CommentKind,
    Forge,
    ForgeRefused,
    NotFound,
    Proposal,
    PullState,
)
from gateway.model.forge import Project, PullRequestLink
from tests.forge.rigs import ACCOUNT, OWNER, READER, WRITER, ForgeRig, forges_for

pytestmark = pytest.mark.slow

FORGES = ["gitea", "github"]  # each is the name of a fixture that gives a `ForgeRig`
BRANCH = "threadhand/fix-login"
PROPOSAL = Proposal("--Fix the “login”", "@file `quoted` & <b>\n\n日本語")


@dataclass
class Team:
    """A project with one branch beside `main`. `do` runs a method of the rig."""

    rig: ForgeRig
    forges: Forges
    forge: Forge
    project: Project
    head: str

    async def do(self, method, *args):
        return await asyncio.to_thread(getattr(self.rig, method), *args)

    async def open(self, branch=BRANCH):
        return (await self.forge.open(self.project, branch, "main", PROPOSAL)).link

    async def until(self, link, condition):
        """A forge notices a push, or a conflict, a little later."""
        async with asyncio.timeout(90):
            while not condition(pull := await self.forge.get(link)):
                await asyncio.sleep(0.1)
        return pull


@pytest.fixture(params=FORGES)
def rig(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def team(rig, tmp_path):
    project = await asyncio.to_thread(rig.new_project)
    head = await asyncio.to_thread(rig.push, project, BRANCH, {"README.md": "Ours\n"})
    forges = forges_for(rig.environ, tmp_path)
    yield Team(rig, forges, forges.of(project), project, head)
    await forges.close()


async def test_a_pull_request_is_opened_once_and_found_by_its_branch(team):
    forge = team.forge
    assert await team.forges.project_of(team.rig.remote_url(team.project)) == team.project
    from_fork = PullRequestLink(team.project, await team.do("open_from_fork", team.project, BRANCH))
    assert (await forge.get(from_fork)).is_from_fork
    assert await forge.find(team.project, BRANCH) is None

    link = await team.open()
    assert await team.open() == link != from_fork
    assert await team.forges.link_at(f"{link.url}/files?diff=split#top") == link
    pull = await forge.find(team.project, BRANCH)
    assert (pull.link, pull.state, pull.is_from_fork) == (link, PullState.OPEN, False)
    assert (pull.branch, pull.head, pull.base) == (BRANCH, team.head, "main")
    assert Proposal(pull.title, pull.description) == PROPOSAL

    await forge.retitle(link, "Better")
    renamed = await forge.get(link)
    assert (renamed.title, renamed.description) == ("Better", PROPOSAL.description)
    assert renamed.is_draft == pull.is_draft

    assert await forge.find(team.project, BRANCH, ended=True) is None
    await team.do("close", link)
    assert (await forge.get(link)).state is PullState.CLOSED
    assert await forge.find(team.project, BRANCH) is None
    assert (await forge.find(team.project, BRANCH, ended=True)).link == link


async def test_a_push_and_a_merge_are_seen(team):
    link = await team.open()
    pushed = await team.do("push", team.project, BRANCH, {"more.txt": "more\n"})
    assert not (await team.until(link, lambda pull: pull.head == pushed)).has_conflict
    await team.do("merge", link, "squash")
    merged = await team.forge.get(link)
    assert (merged.state, merged.head, merged.branch) == (PullState.MERGED, pushed, BRANCH)
    assert not merged.has_conflict


async def test_a_conflict_is_seen(team, monkeypatch):
    monkeypatch.setattr("gateway.forge.gitea.forge.CONFLICT_SURE_SECONDS", 1)
    link = await team.open()
    assert not (await team.forge.get(link)).has_conflict
    await team.do("push", team.project, "main", {"README.md": "Theirs\n"})
    conflicted = await team.until(link, lambda pull: pull.has_conflict)
    assert conflicted.state is PullState.OPEN


async def test_each_check_has_its_latest_result(team):
    assert list(await team.forge.checks(team.project, team.head)) == []
    history = [
        ("lint", "failure"),
        ("lint", "success"),
        ("unit", "pending"),
        ("unit", "failure"),
        ("deploy", "error"),
        ("docs", "pending"),
    ]
    for name, state in history:
        await team.do("set_status", team.project, team.head, name, state, f"It is {state}")

    for ref in (team.head, BRANCH):
        checks = {check.name: check for check in await team.forge.checks(team.project, ref)}
        assert {name: check.state for name, check in checks.items()} == {
            "lint": CheckState.PASSED,
            "unit": CheckState.FAILED,
            "deploy": CheckState.FAILED,
            "docs": CheckState.PENDING,
        }
    assert checks["unit"].summary == "It is failure"
    assert await team.forge.log(team.project, checks["unit"]) == ""
    assert list(await team.forge.checks(team.project, "main")) == []


async def test_a_job_of_the_forges_own_ci_has_a_log(team):
    await team.do("fail_job", team.project, BRANCH, "unit", "collected 3 items\nFAILED test_login")

    async with asyncio.timeout(90):
        while True:
            checks = await team.forge.checks(team.project, BRANCH)
            if failed := [check for check in checks if check.state is CheckState.FAILED]:
                break
            await asyncio.sleep(0.1)
    [check] = failed
    assert "unit" in check.name
    assert check.url.startswith(team.project.url)
    assert "FAILED test_login" in await team.forge.log(team.project, check)


async def test_comments_and_reviews_come_with_their_authors_and_lines(team):
    link = await team.open()
    revisions = [(await team.forge.get(link)).revision]
    steps = [
        ("comment", link, READER, "Nice"),
        ("review", link, WRITER, "COMMENT", "", [("README.md", 1, "A typo")]),
        ("review", link, WRITER, "REQUEST_CHANGES", "Add a test"),
        ("review", link, OWNER, "APPROVE"),
    ]
    for step in steps:
        await team.do(*step)
        revisions.append((await team.forge.get(link)).revision)
    await team.do("review", link, READER, "PENDING", "Unsent", [("README.md", 1, "Unsent")])

    comments = await team.forge.comments(link)
    assert [(each.author, each.kind, each.text, each.file, each.line) for each in comments] == [
        (READER, CommentKind.REMARK, "Nice", None, None),
        (WRITER, CommentKind.REMARK, "A typo", "README.md", 1),
        (WRITER, CommentKind.CHANGES_REQUESTED, "Add a test", None, None),
        (OWNER, CommentKind.APPROVAL, "", None, None),
    ]
    assert len({each.id for each in comments}) == len(comments)
    assert len(set(revisions)) == len(revisions)


async def test_who_may_write(team):
    assert await team.forge.account() == ACCOUNT
    logins = (OWNER, ACCOUNT, WRITER, READER, "nobody", "some-app[bot]")
    writers = [login for login in logins if await team.forge.may_write(team.project, login)]
    assert writers == [OWNER, ACCOUNT, WRITER]


async def test_what_is_missing_or_not_allowed_is_refused(team, tmp_path):
    with pytest.raises(NotFound):
        await team.forge.get(PullRequestLink(team.project, 999))
    with pytest.raises(ForgeRefused):
        await team.open("no-such-branch")

    wrong = {
        name: "a-wrong-token" if name.endswith("TOKEN") else value
        for name, value in team.rig.environ.items()
    }
    forges = forges_for(wrong, tmp_path)
    with pytest.raises(ForgeRefused) as refusal:
        await forges.of(team.project).find(team.project, BRANCH)
    await forges.close()
    assert "a-wrong-token" not in str(refusal.value)
