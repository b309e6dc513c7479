"""What is particular to Gitea."""

from dataclasses import replace

import pytest

from gateway.forge.gitea.forge import CONFLICT_SURE_SECONDS, GiteaForge
from gateway.forge.interface import ForgeError, Proposal
from gateway.model.forge import ForgeKind, Project
from tests.forge.rigs import ACCOUNT, OWNER, READER, WRITER
from tests.programs import free_port


class SetClock:
    seconds = 0.0

    def monotonic(self):
        return self.seconds


@pytest.fixture
def clock():
    return SetClock()


@pytest.fixture
async def forge(gitea, clock):
    forge = GiteaForge(gitea.server.url, gitea.environ["GITEA_TOKEN"], clock)
    yield forge
    await forge.close()


@pytest.mark.slow
async def test_a_member_of_a_team_that_only_reads_is_no_writer(gitea, forge):
    """Gitea lists such a person among those who can be assigned."""
    server = gitea.server
    server.call(OWNER, "POST", "/orgs", {"username": "company"})
    server.call(OWNER, "POST", "/orgs/company/repos", {"name": "api", "auto_init": True})
    project = Project(ForgeKind.GITEA, server.url, "company/api")

    def add_team(access, members):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), access)
        body = {"name": access, "includes_all_repositories": True, "units_map": units}
        team = server.call(OWNER, "POST", "/orgs/company/teams", body)
        for login in members:
            server.call(OWNER, "PUT", f"/teams/{team['id']}/members/{login}")

    add_team("write", [ACCOUNT, WRITER])
    assert await forge.may_write(project, OWNER)
    add_team("read", [READER])
    assert await forge.may_write(project, WRITER)
    assert not await forge.may_write(project, READER)


@pytest.mark.slow
async def test_a_draft_keeps_its_mark_and_is_never_taken_for_a_conflict(gitea, forge, clock):
    project = gitea.new_project()
    gitea.push(project, "work", {"new.txt": "new\n"})
    link = (await forge.open(project, "work", "main", Proposal("[WIP] First", ""))).link
    await forge.retitle(link, "Second")
    earlier = await forge.get(link)
    clock.seconds += CONFLICT_SURE_SECONDS
    pull = await forge.get(link)
    assert (pull.title, pull.is_draft, pull.has_conflict) == ("[WIP] Second", True, False)
    assert pull.revision != earlier.revision  # a reply may have come in the very same second


@pytest.mark.slow
async def test_a_private_repository_keeps_its_logs_from_a_mere_writer(gitea, forge):
    project = gitea.new_project()
    gitea.fail_job(project, "work", "unit", "FAILED")
    gitea.call(OWNER, "PATCH", project, "", {"private": True})
    [check] = await forge.checks(project, "work")
    assert await forge.log(project, check) == ""

    owners = GiteaForge(gitea.server.url, gitea.server.tokens[OWNER])
    assert "FAILED" in await owners.log(project, check)
    assert await owners.log(project, replace(check, log_id="/actions/runs/7/jobs/0")) == ""
    await owners.close()


async def test_a_server_that_is_down_is_named():
    server = f"http://127.0.0.1:{free_port()}"
    forge = GiteaForge(server, "a-token")
    with pytest.raises(ForgeError, match=f"{server} cannot be reached"):
        await forge.account()
    await forge.close()
