"""What is particular to GitHub, through the real `gh`. `test_contract.py` has the rest."""

from pathlib import Path

import pytest

from gateway.clock import SECOND, Clock
from gateway.forge.github.forge import GitHubForge
from gateway.forge.interface import (
    LOG_BYTES,
    Allowance,
    CheckState,
    ForgeError,
    ForgeRefused,
    NotFound,
    Proposal,
    RateLimited,
    RequestCount,
)
from gateway.model.forge import Project, PullRequestLink
from tests.forge.github_rig import github_rig
from tests.forge.rigs import ACCOUNT, READER, WRITER, git
from tests.standins import github_payloads as payloads
from tests.standins.github import TOKEN
from tests.standins.github_api import Answer, Call, Refusal
from tests.standins.github_description import load_description
from tests.standins.github_world import HOST

pytestmark = pytest.mark.slow

BRANCH = "threadhand/{owner}#1&é%"


class StillClock(Clock):
    seconds = 2_000_000_000

    def now(self):
        return self.seconds * SECOND

    def monotonic(self):
        return self.seconds


class Team:
    """A project with one branch beside `main`."""

    def __init__(self, rig, clock):
        self.rig = rig
        self.clock = clock
        self.stand_in = rig.stand_in
        self.project = rig.new_project()
        self.repository = self.stand_in.world.repositories[self.project.path]
        self.head = rig.push(self.project, BRANCH, {"README.md": "Ours\n"})
        self.forge = self.forge_with()

    def forge_with(self, **variables):
        return GitHubForge(self.project.server, {**self.rig.environ, **variables}, self.clock)

    def open(self):
        pull = self.repository.open_pull(ACCOUNT, self.repository, BRANCH, "main", "A title")
        return PullRequestLink(self.project, pull.number)

    async def checks(self):
        return {check.name: check for check in await self.forge.checks(self.project, BRANCH)}


@pytest.fixture
def team(tmp_path):
    clock = StillClock()
    with github_rig(tmp_path / "github", clock) as rig:
        yield Team(rig, clock)


async def test_a_repository_without_drafts_gets_an_ordinary_pull_request(team):
    too_long = Proposal("Two\nlines " + "t" * 300, "\ud83d " + "d" * 70_000 + " The thread")
    draft = await team.forge.open(team.project, BRANCH, "main", too_long)
    assert draft.is_draft
    assert draft.title.startswith("Two lines") and draft.description.endswith("The thread")

    team.rig.close(draft.link)
    team.repository.has_drafts = False
    ordinary = await team.forge.open(team.project, BRANCH, "main", Proposal("Again", ""))
    assert (ordinary.is_draft, ordinary.link.number, ordinary.description) == (False, 2, "")


async def test_a_pull_request_is_found_however_github_spells_the_owner(team):
    link = team.open()
    team.repository.owner = "New-Owner"
    assert (await team.forge.find(team.project, BRANCH)).link == link


async def test_what_has_not_changed_costs_nothing_of_the_allowance(team):
    link = team.open()
    team.rig.comment(link, WRITER, "Hello")
    team.rig.push(team.project, "main", {"README.md": "Theirs\n"})
    team.clock.seconds += 60
    assert not (await team.forge.get(link)).has_conflict  # GitHub has only begun to look

    async def poll():
        return await team.forge.get(link), await team.checks(), await team.forge.comments(link)

    first = await poll()
    assert first[0].has_conflict
    assert await poll() == first
    allowance = team.stand_in.allowance
    assert team.forge.requests == RequestCount(made=13, counted=7)
    assert (allowance.made, allowance.counted) == (13, 7)
    assert team.forge.allowance == Allowance(
        whole=5_000, left=4_993, renewed_at=team.clock.seconds + 3_600
    )


async def test_a_review_in_the_second_of_the_last_look_changes_the_revision(team):
    link = team.open()
    before = (await team.forge.get(link)).revision
    team.rig.review(link, WRITER, "REQUEST_CHANGES", "No")
    team.clock.seconds += 60
    assert (await team.forge.get(link)).revision != before


async def test_nothing_is_sent_until_the_hourly_allowance_is_back(team):
    team.stand_in.allowance.hourly_limit = 1
    await team.forge.account()
    team.clock.seconds += 600
    with pytest.raises(RateLimited) as knowing:
        await team.forge.account()
    assert team.stand_in.allowance.made == 1

    with pytest.raises(RateLimited) as told:  # a restart, and a clock that is years behind
        await GitHubForge(team.project.server, team.rig.environ).account()
    assert knowing.value.seconds == 3_000 == pytest.approx(told.value.seconds, abs=60)
    team.clock.seconds += 3_000
    assert await team.forge.account() == ACCOUNT


async def test_a_secondary_limit_is_waited_out_and_for_longer_each_time(team):
    team.stand_in.next_answers = [
        Refusal(429, "Slow down", {"Retry-After": "7"}).answer,
        Refusal(403, "You have exceeded a secondary rate limit.").answer,
        Refusal(403, "You have exceeded a secondary rate limit.").answer,
    ]
    for seconds in (7, 60, 120):
        for _ in range(2):
            with pytest.raises(RateLimited) as limit:
                await team.forge.account()
            assert limit.value.seconds == seconds
        team.clock.seconds += seconds
    assert await team.forge.account() == ACCOUNT
    assert team.stand_in.allowance.made == 4


async def test_a_comment_after_a_full_page_is_seen(team, monkeypatch):
    link = team.open()
    for number in range(100):
        team.rig.comment(link, READER, f"Comment {number}")
        team.rig.set_status(team.project, team.head, f"status {number}", "success")
    assert len(await team.forge.comments(link)) == 100
    team.rig.comment(link, WRITER, "The last")
    assert (await team.forge.comments(link))[-1].text == "The last"
    team.rig.set_status(team.project, team.head, "last", "failure")
    assert (await team.checks())["last"].state is CheckState.FAILED

    monkeypatch.setattr("gateway.forge.github.api._MAX_PAGES", 1)
    with pytest.raises(ForgeRefused, match="100 entries or more"):
        await team.forge.comments(link)


async def test_a_comment_on_a_line_counts_from_when_its_review_is_submitted(team):
    link = team.open()
    late = team.rig.review(link, WRITER, "PENDING", lines=[("README.md", 3, "Drafted")])
    team.rig.review(link, ACCOUNT, "PENDING", "Unsent", [("README.md", 1, "Unsent")])
    team.rig.review(link, WRITER, "REQUEST_CHANGES", "Withdrawn").state = "DISMISSED"
    team.clock.seconds += 10
    team.rig.comment(link, None, "From a deleted account")
    team.clock.seconds += 10
    late.state, late.at = "COMMENTED", team.clock.seconds
    team.repository.pulls[link.number].line_comments[0].is_outdated = True

    comments = await team.forge.comments(link)
    assert [(each.author, each.text, each.line) for each in comments] == [
        ("ghost", "From a deleted account", None),
        (WRITER, "Drafted", 3),
    ]
    assert comments[-1].at == team.clock.now()


@pytest.mark.parametrize("may_read_check_runs", [True, False])
async def test_a_new_run_replaces_only_its_own_workflows_result(team, may_read_check_runs):
    def workflow(name, *jobs, **details):
        suite = team.repository.add_suite(team.head, workflow=name, **details)
        for job, conclusion in jobs:
            team.repository.add_run(suite, job, conclusion, log=f"{job} in {name}".encode())

    workflow("Title", ("title", "failure"))
    workflow("Title", ("title", "success"))
    workflow("Server", ("test", "timed_out"), ("rerun", "failure"), ("rerun", None))
    workflow("Client", ("test", "success"), ("skip", "skipped"), ("stop", "cancelled"))
    workflow("Invalid", conclusion="startup_failure")
    expected = {
        "title": CheckState.PASSED,
        "test": CheckState.FAILED,
        "rerun": CheckState.PENDING,
        "skip": CheckState.PASSED,
        "stop": CheckState.PASSED,
    }
    if not may_read_check_runs:
        team.stand_in.token.lacks = {"checks"}
        expected["Invalid"] = CheckState.FAILED

    checks = await team.checks()
    assert {name: check.state for name, check in checks.items()} == expected
    assert await team.forge.log(team.project, checks["test"]) == "test in Server"
    counted = team.forge.requests.counted
    assert await team.checks() == checks
    assert team.forge.requests.counted == counted


async def test_a_log_is_the_end_of_the_jobs_or_else_the_checks_own_report(team):
    end = "\x1b[31mFAILED\x1b[0m test_login\r\n\r\n"
    actions = team.repository.add_suite(team.head)
    team.repository.add_run(actions, "long", "failure", log=("é" * 2**22 + end).encode())
    team.repository.add_run(actions, "expired", "failure")
    linter = team.repository.add_suite(team.head, app="linter")
    report = {"title": "1 problem", "text": "See below", "annotations": [("a.py", 3, "Unused")]}
    team.repository.add_run(linter, "lint", "failure", **report)

    checks = await team.checks()
    logs = {name: await team.forge.log(team.project, check) for name, check in checks.items()}
    assert logs["long"] == "é" * ((LOG_BYTES - len(end)) // 2) + end
    assert logs["expired"] == ""
    assert logs["lint"] == "1 problem\n\nSee below\n\na.py:3: failure: Unused"
    assert checks["lint"].summary == "1 problem"


async def test_an_app_has_no_account_and_a_right_to_write_is_soon_asked_again(team):
    team.stand_in.token.login = None
    assert await team.forge.account() == ""
    assert await team.forge.may_write(team.project, WRITER)
    team.repository.roles[WRITER] = "read"
    assert await team.forge.may_write(team.project, WRITER)
    team.clock.seconds += 61
    assert not await team.forge.may_write(team.project, WRITER)


async def test_a_refusal_names_its_fix(team):
    link = team.open()
    with pytest.raises(ForgeRefused, match=r"not logged in.*GH_ENTERPRISE_TOKEN"):
        await team.forge_with(GH_ENTERPRISE_TOKEN="").get(link)
    with pytest.raises(ForgeRefused, match=r"Bad credentials.*gh auth login"):
        await team.forge_with(GH_ENTERPRISE_TOKEN="expired").get(link)
    with pytest.raises(ForgeRefused, match="No commits between main and main"):
        await team.forge.open(team.project, "main", "main", Proposal("Nothing", ""))
    with pytest.raises(NotFound, match="OWNER/NAME"):
        await team.forge.find(Project(team.project.forge, team.project.server, "a/.."), BRANCH)

    team.stand_in.token.lacks = {"checks", "actions"}
    with pytest.raises(ForgeRefused, match="Grant it `actions=read`"):
        await team.checks()
    team.stand_in.token.needs_sso = True
    with pytest.raises(ForgeRefused, match="single sign-on"):
        await team.forge.get(link)
    del team.repository.roles[ACCOUNT]
    with pytest.raises(NotFound, match="private repository"):
        await team.forge.get(link)


async def test_a_login_of_ghs_own_is_used_and_its_end_is_no_missing_repository(team):
    link = team.open()
    logins = Path(team.rig.environ["GH_CONFIG_DIR"], "hosts.yml")
    logins.write_text(f"{HOST}:\n    user: {ACCOUNT}\n    oauth_token: {TOKEN}\n")
    forge = team.forge_with(GH_ENTERPRISE_TOKEN="")
    assert (await forge.get(link)).branch == BRANCH
    logins.unlink()
    with pytest.raises(ForgeRefused, match="not logged in"):
        await forge.get(link)


async def test_a_broken_answer_may_be_tried_again_and_shows_no_secret(team):
    broken = {
        "HTTP 502": Answer(502, b"<html>Bad gateway</html>"),
        "No luck for": Refusal(500, f"No luck for {TOKEN}").answer,
        "login: Field required": Answer(200, {"name": TOKEN}),
        "no complete answer": Answer(200, b"{", {"Content-Length": 100}),
    }
    forge = team.forge_with(GH_DEBUG="api", GH_FORCE_TTY="1", CLICOLOR_FORCE="1")
    for cause, answer in broken.items():
        team.stand_in.next_answers = [answer]
        with pytest.raises(ForgeError, match=cause) as failure:
            await forge.account()
        assert type(failure.value) is ForgeError
        assert TOKEN not in str(failure.value)
    assert await forge.account() == ACCOUNT
    assert forge.requests == RequestCount(made=5, counted=5)


def test_git_reaches_the_stand_in_as_a_remote(team, tmp_path):
    ssh = ["-c", f"core.sshCommand={team.rig.environ['GIT_SSH_COMMAND']}"]
    ssh += ["-c", f"ssh.variant={team.rig.environ['GIT_SSH_VARIANT']}"]
    assert team.head in git(tmp_path, *ssh, "ls-remote", team.rig.remote_url(team.project))


def test_the_description_finds_what_github_would_not_send_or_take():
    call = Call(None, None, "POST", "", {"drafts": "1"}, {"head": "a", "base": "b", "draft": "no"})
    call.template = "/repos/{owner}/{repo}/pulls"
    answer = Answer(201, {"user": {**payloads.user(ACCOUNT), "invented": 1}, "state": "merged"})
    faults = "\n".join(load_description().faults(call, answer))
    for fault in ("parameter drafts", "$.draft", "'invented'", "$.state", "'mergeable' is a requ"):
        assert fault in faults
