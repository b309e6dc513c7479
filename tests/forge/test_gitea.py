"""What is particular to Gitea."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.forge.gitea.forge import CONFLICT_SURE_SECONDS, GiteaForge
from gateway.forge.interface import ForgeError, Proposal
from gateway.model.forge import ForgeKind, Project
from tests.forge.rigs import ACCOUNT, OWNER, READER, WRITER
from tests.programs import free_port


@asynccontextmanager
async def connected(server, environ):
    forge = GiteaForge(server, "a-token", environ)
    try:
        yield forge
    finally:
        await forge.close()


class SetClock:
    seconds = 0.0

    def monotonic(self):
        return self.seconds


@pytest.fixture
def clock():
    return SetClock()


@pytest.fixture
async def forge(gitea, clock):
    forge = GiteaForge(gitea.server.url, gitea.environ["GITEA_TOKEN"], {}, clock)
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
    assert await forge.may_write(project, OWNER)  # of a team whose members we may not ask for
    assert await forge.may_write(project, READER) is None

    gitea.call(OWNER, "PUT", project, f"collaborators/{ACCOUNT}", {"permission": "admin"})
    assert await forge.may_write(project, READER) is False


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
    gitea.fail_job(project, "earlier", "unit", "An earlier failure")
    gitea.fail_job(project, "work", "unit", "FAILED")
    gitea.call(OWNER, "PATCH", project, "", {"private": True})
    [check] = await forge.checks(project, "work")
    assert await forge.log(project, check) == ""

    owners = GiteaForge(gitea.server.url, gitea.server.tokens[OWNER], {})
    assert "FAILED" in await owners.log(project, check)
    assert await owners.log(project, replace(check, log_id="/actions/runs/7/jobs/0")) == ""
    await owners.close()


async def test_a_server_in_a_folder_behind_a_proxy_that_does_not_split_its_lists():
    job_page = "/git/team/api/actions/runs/3/jobs/0"
    status = {"context": "unit", "status": "failure", "target_url": job_page}

    async def proxy(request):
        if request.method == "CONNECT":
            return web.Response(status=407)
        if request.host == "gitea.test" and request.path.endswith("/commits/main/status"):
            return web.json_response({"statuses": [status]})
        if request.path == f"{job_page}/attempt/1/logs":
            return web.Response(text="FAILED")
        return web.Response(status=404)

    async with RawTestServer(proxy) as server:
        environ = {"ALL_PROXY": f"http://me:a-password@127.0.0.1:{server.port}"}
        project = Project(ForgeKind.GITEA, "http://gitea.test/git", "team/api")
        async with connected(project.server, environ) as forge:
            [check] = await forge.checks(project, "main")
            assert check.url == f"http://gitea.test{job_page}"
            assert await forge.log(project, check) == "FAILED"
        async with connected("https://gitea.test", environ) as forge:
            with pytest.raises(ForgeError, match="the proxy answered 407") as refusal:
                await forge.account()
        assert "a-password" not in str(refusal.value)


async def test_a_server_that_is_down_is_named():
    server = f"http://127.0.0.1:{free_port()}"
    async with connected(server, {}) as forge:
        with pytest.raises(ForgeError, match=f"{server} cannot be reached"):
            await forge.account()
