"""Opening and updating, on a real Gitea."""

import pytest

from gateway.model.publishing import Publishing
from gateway.model.runner import Job
from tests.forge.rigs import OWNER
from tests.host.scripted import ALLOW, Scripted, finish, sh, shell, spec

pytestmark = pytest.mark.slow

THREAD = "https://chat.example.com/archives/C1/p1?thread_ts=1.2&cid=C1"


async def work_and_publish(runner, publishing, title=""):
    await finish(runner, spec(worktree=True, publishing=publishing))
    return await finish(
        runner, spec(title, job=Job.PUBLISH, worktree=True, publishing=publishing), ALLOW
    )


async def test_it_credits_and_links_and_keeps_what_people_edit(host, work, gitea):
    project = gitea.new_project()
    sh(work, f"git clone -q {gitea.writers_url(project)} .")
    steps = []
    for name in ("one", "two"):
        steps += [shell(f"touch {name}"), f"TITLE: Add {name}\nDESCRIPTION:\nFor {name}."]
    agent = Scripted(*steps)
    runner = await host(agent, gitea_url=gitea.server.url, gitea_token=gitea.environ["GITEA_TOKEN"])

    published = (await work_and_publish(runner, Publishing(thread_url=THREAD))).published
    path = f"pulls/{published.pull_request.number}"

    def text():
        pull = gitea.call(OWNER, "GET", project, path)
        return pull["title"], pull["body"]

    assert published.is_new
    assert text() == ("Add one", f"For one.\n\nRequested-by: alice, in [this thread]({THREAD})")

    gitea.call(OWNER, "PATCH", project, path, {"title": "Edited", "body": "By hand"})
    publishing = Publishing(branch=published.branch, pull_request=published.pull_request)
    outcome = await work_and_publish(runner, publishing)
    assert not outcome.published.is_new
    assert text() == ("Edited", "By hand")
    assert sh(outcome.directory, "git log -1 --format=%B").startswith("Add two\n\nFor two.")
    assert "b/two" in agent.requests[3].prompt and "b/one" not in agent.requests[3].prompt


async def test_if_the_forge_refuses_the_reply_links_to_its_form(host, work, gitea):
    project = gitea.new_project()
    sh(work, f"git clone -q {gitea.writers_url(project)} .")
    agent = Scripted(shell("touch one"), "TITLE: Add one")
    runner = await host(agent, gitea_url=gitea.server.url, gitea_token="not-a-valid-token")
    outcome = await work_and_publish(runner, Publishing())
    assert not outcome.published.pull_request
    assert f"{project.url}/compare/main...{outcome.published.branch}\n" in outcome.text
    assert "GITEA_TOKEN" in outcome.text
