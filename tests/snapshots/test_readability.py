"""The check that every scene's messages go through finds each fault, and only those."""

import pytest

from gateway.model.chat import Button, Post
from tests.hub.harness.chat import GENERAL
from tests.snapshots.harness.readability import faults_of_post
from tests.snapshots.harness.scene import scene
from tests.snapshots.harness.screens import Shown
from tests.snapshots.harness.transcript import Transcript

OURS = "/srv/bot_1"


def faults_in(post):
    transcript = Transcript(OURS)
    transcript.post("bot", post, GENERAL)
    return " ".join(transcript.faults)


@pytest.mark.parametrize(
    ("post", "fault"),
    [
        (Post(f"See `{OURS}/data/a.patch`."), "an absolute path"),
        (Post("See /srv/bot\\_1/data."), "an absolute path"),
        (Post('It said {"error": "no"}.'), "raw JSON"),
        (Post("Done.", "Allowed by UALICE"), "a raw id"),
        (Post("It waits in CGENERAL."), "a raw id"),
        (Post("It resumed 0b9c3c1e-52a4-4b7e-9f1d-2f6f0d1c9a11."), "a raw id"),
        (Post("It failed: KeyError"), "an internal name"),
        (Post("Go on?", buttons=(Button("Use mcp__tracker__file", "a"),)), "an internal name"),
        (Post("Slack says thread\\_locked."), "a raw code"),
        (Post("The forge is down."), "a word of our own"),
        (Post("Done.", "word " * 41), "the small print is cut off"),
        (Post("Which?", buttons=(Button("word " * 16, "a"),)), "a label is cut off"),
        (Post("Which?", buttons=(Button("The fir…", "a"),)), "a label is cut off"),
    ],
)
def test_it_finds(post, fault):
    assert fault in faults_in(post)


@pytest.mark.parametrize("notification", ["**Done**", "Run `make`", "in \\#general", "[a](b)"])
def test_it_finds_markdown_in_a_notification(notification):
    (fault,) = faults_of_post(Post(""), [Shown(notification=notification)], OURS)
    assert fault.startswith("Markdown in the notification")


@pytest.mark.parametrize(
    "text",
    [
        "Ask the operator to add `UALICE` to `ALLOWED_USERS`.",
        f"Continue in a terminal on build-1:\n```sh\ncd {OURS} && claude --resume session-1\n```",
        "Only `src/**` and `create_issue` may be used.",
    ],
)
def test_it_passes_what_must_be_copied(text):
    assert not faults_in(Post(text))


async def test_a_fault_fails_its_scene_even_where_it_is_not_printed(team):
    @scene
    async def leak(team):
        await team.start()
        with team.unprinted():
            await team.say("hello", '{"answer": 42}')

    with pytest.raises(AssertionError, match="raw JSON"):
        await leak(team, snapshot="")
