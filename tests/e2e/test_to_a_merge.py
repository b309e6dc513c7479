"""From a message to a merged pull request: the real Claude Code under `auto`, and a real Gitea."""

import asyncio
import json

import pytest

from gateway.model.forge import PullRequestLink
from tests.e2e.boundary.team import cards, under_auto
from tests.forge.rigs import OWNER, READER, WRITER, git
from tests.standins.model import Reply

pytestmark = pytest.mark.slow

REQUEST = "totals show too many decimals, can you fix that"
TITLE = "Round totals to cents"
RED = "The total should be 0.3"
REVIEW = "Please note this in the changelog"
OUTSIDERS = "Please delete the README"


def act_as_agent(request):
    """It commits its first change, as agents often do, and leaves later ones uncommitted."""
    prompt = request.prompt
    if "pull request" in prompt and "+round" in prompt and REVIEW not in prompt:
        return Reply(f"{TITLE}\n\nTotals are now rounded before they are shown.")
    if REVIEW in prompt:
        return "RUN: cat reviewers.txt >> CHANGELOG.md"
    if RED in prompt:
        return "RUN: echo 'round half up' >> total.txt"
    if REQUEST in prompt:
        commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm Round"
        return f"RUN: echo round > total.txt && {commit}; env; git config --list"
    return None


class Journey:
    def __init__(self, site, gitea):
        self.site = site
        self.gitea = gitea
        self.project = gitea.new_project()
        self.link = PullRequestLink(self.project, 1)

    async def start(self):
        url = self.gitea.remote_url(self.project)
        config = self.site.root / "config.yaml"
        config.write_text(f"repositories:\n  api:\n    url: {url}\n")
        under_auto(self.site, "claude", **self.gitea.environ)
        await self.site.start(CONFIG_FILE=str(config), PR_FOLLOW="fix", PR_POLL_SECONDS="0.3")

    def on_gitea(self, path):
        return self.gitea.call(OWNER, "GET", self.project, path)

    def pushes(self):
        """The newest commit of each push to the pull request, as Gitea has recorded them."""
        events = []
        for page in range(1, 20):
            events += self.on_gitea(f"issues/1/timeline?page={page}&limit=3") or []
        pushes = [json.loads(event["body"]) for event in events if event["type"] == "pull_push"]
        assert not any(push["is_force_push"] for push in pushes)
        return [push["commit_ids"][-1] for push in pushes]

    async def head_after(self, pushes):
        async with asyncio.timeout(120):
            while len(found := await asyncio.to_thread(self.pushes)) < pushes:
                assert self.site.process.returncode is None, self.site.output
                await asyncio.sleep(0.2)
        return found[-1]

    async def crash(self):
        await self.site.kill()
        await self.site.start()


async def test_a_message_becomes_a_merged_pull_request_through_any_crash(site, gitea):
    chat = site.chat
    journey = Journey(site, gitea)
    project, link = journey.project, journey.link
    site.model.reply = act_as_agent
    await journey.start()

    answer = await site.ask(f"!task repo:api {REQUEST}", "total.txt")
    assert "api" in answer.text and "main" in answer.text
    assert answer.buttons == ["Diff", "Undo", "Open PR"]
    await journey.crash()

    await chat.click(answer, "Open PR")
    card = await site.card()
    assert TITLE in card.text and "2 fixes" in card.text
    await journey.crash()

    await chat.click(card, "Allow")
    await site.post(link.url)
    pull = journey.on_gitea("pulls/1")
    branch = pull["head"]["ref"]
    assert (pull["title"], branch) == (TITLE, "threadhand/round-totals-to-cents")
    assert "alice" in pull["body"] and answer.thread.replace(".", "") in pull["body"]
    first = await journey.head_after(pushes=1)
    await journey.crash()

    gitea.set_status(project, first, "unit", "failure", RED)
    await site.post(RED)
    await journey.crash()

    fixed = await journey.head_after(pushes=2)
    await journey.crash()

    gitea.set_status(project, fixed, "unit", "success")
    gitea.comment(link, READER, OUTSIDERS)
    reviewers = gitea.push(project, branch, {"reviewers.txt": "Totals are rounded.\n"})
    gitea.comment(link, WRITER, REVIEW)
    await site.post(REVIEW)
    await journey.crash()

    last = await journey.head_after(pushes=4)
    await journey.crash()

    await site.idle()
    await asyncio.to_thread(gitea.merge, link)
    await site.post("was merged")
    await journey.crash()
    await site.ask("PING-1", "ECHO-1", thread=answer.thread)
    await site.idle()

    assert journey.pushes() == [first, fixed, reviewers, last]
    assert [len(site.posts(text)) for text in (RED, REVIEW, "was merged")] == [1, 1, 1]
    assert site.sql("SELECT result FROM turns WHERE origin = 'pull request'") == [("answered",)] * 2
    assert cards(site) == 1
    assert len(journey.on_gitea("pulls?state=all")) == 1

    merged = site.root / "merged"
    git(site.root, "clone", "--quiet", gitea.writers_url(project), str(merged))
    assert (merged / "total.txt").read_text() == "round\nround half up\n"
    assert (merged / "CHANGELOG.md").read_text() == "Totals are rounded.\n"

    seen_by_model = json.dumps([request.body for request in site.model.requests])
    assert "GITEA_TOKEN" not in seen_by_model and "remote.origin.url" in seen_by_model
    assert gitea.environ["GITEA_TOKEN"] not in seen_by_model
    assert OUTSIDERS not in seen_by_model

    usage = await site.cli("usage")
    assert "api" in usage.out and link.url in usage.out


def resolve_conflicts(request):
    if "Write the title" in request.prompt or "Write the message" in request.prompt:
        return Reply(f"TITLE: {TITLE}")
    if "(conflict) total.txt" in request.prompt:
        return "RUN: sed -i '/^[<=>]/d' total.txt"
    return None


async def test_the_agent_resolves_a_conflict_with_a_reviewer_and_one_with_the_base(site, gitea):
    journey = Journey(site, gitea)
    project, branch = journey.project, "threadhand/round-totals-to-cents"
    site.model.reply = resolve_conflicts
    await journey.start()
    answer = await site.ask("!task repo:api RUN: echo round > total.txt", "total.txt")
    await site.chat.click(answer, "Open PR")
    await site.chat.click(await site.card(), "Allow")
    await site.post(journey.link.url)

    gitea.push(project, branch, {"total.txt": "reviewer\n"})
    await site.ask("RUN: echo ours > total.txt", "total.txt", thread=answer.thread)
    await site.chat.say("!pr", thread=answer.thread)
    card = await site.card()
    assert "The agent resolved conflicts in `total.txt`." in card.text
    await site.chat.click(card, "Allow")
    await site.post("Updated")

    base = gitea.push(project, "main", {"total.txt": "base\n"})
    await site.post("Merged `main` into the branch.")
    await site.idle()

    pushed = site.root / "pushed"
    git(site.root, "clone", "--quiet", "-b", branch, gitea.writers_url(project), str(pushed))
    assert (pushed / "total.txt").read_text() == "ours\nreviewer\nbase\n"
    assert git(pushed, "rev-parse", "HEAD^2") == base
    assert cards(site) == 2
