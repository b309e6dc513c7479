"""Pull requests with the default settings on Discord and GitHub, and across workers."""

import pytest

from gateway.model.forge import PullRequestLink
from tests.e2e.harness import Site
from tests.forge.github_rig import github_rig
from tests.forge.rigs import WRITER, git
from tests.standins.model import Reply
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow

TITLE = "Round totals to cents"
BRANCH = "threadhand/round-totals-to-cents"
RED = "The total should be 0.3"
MOVE = "Move to another worker"


def act_as_agent(request):
    if "Write the title" in request.prompt or "Write the message" in request.prompt:
        return Reply(f"{TITLE}\n\nTotals are now rounded before they are shown.")
    if RED in request.prompt:
        return "RUN: echo 'half up' >> total.txt"
    return None


@pytest.fixture
def github(tmp_path):
    with github_rig(tmp_path / "github") as rig:
        yield rig


@pytest.fixture
async def workers(tmp_path, site, model, github):
    """Two, not yet started, with no workspace. `site` becomes their hub."""
    async with TemporalServer(tmp_path / "temporal") as temporal:
        shared = {"TEMPORAL_ADDRESS": temporal.address, "AGENT_BACKEND": "openai"}
        sites = [
            Site(tmp_path / name, model=model).use("openai", WORKER_NAME=name)
            for name in ("one", "two")
        ]
        for each in (site, *sites):
            del each.env["WORKSPACE_DIR"]
            each.env |= shared
            connect(each, github)
        yield sites
        for each in (site, *sites):
            await each.close()
    for worker in sites:
        assert "Traceback" not in (log := worker.log.read_text()), log


def connect(site, github):
    site.env |= github.environ | {"HOME": str(site.home), "PR_POLL_SECONDS": "0.5"}


def git_on_github(github, project, *arguments):
    return git(github.writers_url(project), *arguments)


async def allow(site, words):
    """Press `Allow` on the open card that holds these words."""
    (card,) = await site.until(lambda: [p for p in site.posts(words) if "Allow" in p.buttons])
    await site.chat.click(card, "Allow")


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_buttons_take_a_task_through_a_red_check_to_a_merge(github, site, chat):
    project = github.new_project()
    link = PullRequestLink(project, 1)
    site.model.reply = act_as_agent
    connect(site.use("openai"), github)
    site.git("clone", github.remote_url(project), ".")
    await site.start()

    await chat.say("!task RUN: echo round > total.txt")
    await allow(site, "echo round")
    await chat.click(await site.card("Open PR"), "Open PR")
    await allow(site, TITLE)
    await site.post(link.url)
    await site.idle()

    github.fail_job(project, BRANCH, "unit", f"Running the tests\n{RED}\n")
    notice = await site.card("Fix this")
    assert RED in notice.text
    reviewers = github.push(project, BRANCH, {"CHANGELOG.md": "Totals are rounded.\n"})
    github.comment(link, WRITER, f"As the check says: {RED}")
    await chat.click(await site.post("As the check says"), "Fix this")
    await allow(site, "half up")
    await site.post("Update the pull request?")
    assert git_on_github(github, project, "rev-parse", BRANCH) == reviewers

    await allow(site, "Update the pull request?")
    await site.post("Updated")
    await site.idle()
    assert git_on_github(github, project, "rev-parse", f"{BRANCH}^") == reviewers

    github.merge(link, "squash")
    await site.post("was merged")
    assert git_on_github(github, project, "show", "main:total.txt") == "round\nhalf up"
    assert len(site.posts("A check failed")) == 1


async def test_an_automatic_fix_moves_to_a_worker_that_lacks_the_repository(
    github, workers, site, chat
):
    first, second = workers
    project = github.new_project()
    config = site.root / "config.yaml"
    config.write_text(f"repositories:\n  api:\n    url: {github.remote_url(project)}\n")
    site.model.reply = act_as_agent
    await first.launch("worker")
    await site.start(CONFIG_FILE=str(config), AGENT_ACCESS="full", PR_FOLLOW="fix")

    answer = await site.ask("!task repo:api RUN: echo round > total.txt", "total.txt")
    await chat.click(answer, "Open PR")
    await allow(site, TITLE)
    await site.post(PullRequestLink(project, 1).url)
    await site.idle()
    published = git_on_github(github, project, "rev-parse", BRANCH)

    await second.launch("worker")
    await first.stop()
    github.set_status(project, published, "unit", "failure", RED)
    await chat.click(await site.card(MOVE), MOVE)
    await site.post("Updated")

    assert git_on_github(github, project, "rev-parse", f"{BRANCH}^") == published
    assert git_on_github(github, project, "show", f"{BRANCH}:total.txt") == "round\nhalf up"
    assert site.sql("SELECT count(*) FROM approvals") == [(1,)]
