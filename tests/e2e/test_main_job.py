"""A real agent on its default model, in a repository with a set-up of its own."""

import json

import pytest

from tests.backends import rigs
from tests.backends.harness import PIXEL
from tests.e2e.harness import alive
from tests.standins.model import Reply

pytestmark = pytest.mark.slow

REPOSITORY = {
    "CLAUDE.md": "See @docs/rules.md",
    "docs/rules.md": "Every answer names its evidence.",
    ".claude/skills/triage/SKILL.md": (
        "---\ndescription: Sort out a bug report\n---\nHave a sub-agent look into $ARGUMENTS."
    ),
}

on_agents = pytest.mark.parametrize(
    ("chat", "backend"), [("slack", "claude"), ("discord", "codex")], indirect=["chat"]
)


async def delegate(site, backend, command):
    """Ask for the skill, and return the card of the sub-agent's command."""
    site.make_repository(REPOSITORY)
    site.model.reply = lambda request: rigs.rig(backend).delegate(request, f"RUN: {command}")
    await site.use(backend).start()
    await site.chat.say("/triage the crash")
    return await site.card()


async def answered_once(site):
    assert "found-42" in (await site.post("REPORT: ")).text
    await site.idle()
    assert len(site.posts("REPORT: ")) == 1
    assert not site.posts("report back")


@on_agents
async def test_a_skill_delegates_and_the_subagents_command_gets_a_card(site, chat, model, backend):
    card = await delegate(site, backend, "touch a.txt; echo found-$((6 * 7))")
    assert "touch a.txt" in card.text and "sub-agent" in card.text
    given = json.dumps(model.requests[0].body)
    assert "names its evidence" in given and "Sort out a bug report" in given
    assert "Have a sub-agent look into the crash." in model.requests[0].prompt
    await site.until(lambda: [post for post in chat.posts() if "Sub-agent" in post.text])
    assert not (site.workspace / "a.txt").exists()

    await chat.click(card, "Allow")
    await answered_once(site)
    assert (site.workspace / "a.txt").exists()
    rows = json.loads((await site.cli("audit", "--json")).out)
    [call] = [row for row in rows if row["tool"] and "touch a.txt" in row["target"]]
    assert call["subagent"] and call["decided_by"].startswith("alice")

    model.reply = lambda request: Reply("We found 42.")
    await site.ask("!status", "% full")
    await site.ask("!compact", "Compacted")
    await site.ask("And now?", "We found 42.")
    assert "We found 42." in json.dumps(model.requests[-1].body)


@on_agents
async def test_a_kill_while_a_subagent_waits_for_its_card_loses_nothing(site, chat, backend):
    card = await delegate(site, backend, "echo x >> runs; echo found-$((6 * 7))")
    agents = site.children()
    await site.kill()
    await site.start()
    assert not any(map(alive, agents))
    await chat.click(card, "Allow")
    await answered_once(site)
    assert (site.workspace / "runs").read_text() == "x\n"


@on_agents
async def test_a_kill_during_a_subagents_command_waits_for_a_person(site, chat, backend):
    command = "test -e begun || { touch begun; sleep 600; }; echo found-$((6 * 7))"
    await chat.click(await delegate(site, backend, command), "Allow")
    await site.until((site.workspace / "begun").exists)
    agents = site.children()
    await site.kill()
    await site.start()
    paused = await site.card("Continue")
    assert "sleep 600" in paused.text and not any(map(alive, agents))
    await chat.click(paused, "Continue")
    await chat.click(await site.card(), "Allow")
    await answered_once(site)


@on_agents
async def test_a_conversation_outlives_a_refused_image_and_message(site, chat, model, backend):
    def picky(request):
        if request.images or "poison" in json.dumps(request.body):
            error = {"type": "invalid_request_error", "message": "This cannot be taken."}
            return Reply(status=400, error=error)
        return None

    model.reply = picky
    await site.use(backend).start()
    await site.ask("PING-1", "ECHO-1")
    await site.ask("PING-2", "ECHO-2", files=[("shot.png", PIXEL, "image/png")])
    assert "{" not in (await site.post("without the attached images")).text
    await site.ask("poison", "The message is left out")
    assert "PING-1" in (await site.ask("RECALL", "SEEN")).text
