"""Posts that the chat service will not take, and where they go instead."""

from backends.types import (
    Question,
)
from gateway.chat.slack.api import SlackRefused
from gateway.chat.slack.refusals import refusals_of
from gateway.model.chat_errors import Detour, NotAllowedHere
from tests.hub.harness.chat import BOB, GENERAL, RANDOM, thread_of
from tests.snapshots.harness.agent import run
from tests.snapshots.harness.scene import scene


def slacks_refusal(code, place):
    try:
        with refusals_of(place):
            raise SlackRefused("chat.postMessage", code)
    except NotAllowedHere as refusal:
        return refusal


@scene
async def test_detours(team):
    await team.start()
    thread = thread_of(team.chat.write("Lunch?", by=BOB, mention=False))
    for code, place in [
        ("restricted_action_thread_locked", thread),
        ("restricted_action_thread_only_channel", GENERAL),
        ("not_in_channel", GENERAL),
    ]:
        team.chat.faults.fail("send", slacks_refusal(code, place), place=place)
        await team.say("hello", place=place)
    team.chat.faults.fail("send", slacks_refusal("is_archived", GENERAL))
    await team.say("name it", Question("Which name?"))
    gone = NotAllowedHere("Discord no longer takes a private answer to that command")
    team.chat.faults.fail("send", gone)
    await team.say("!usage", is_private=True)
    team.chat.closed_places[RANDOM] = Detour.DM
    team.chat.tells_of_closed_places = True
    await team.say("hello", place=RANDOM)


@scene
async def test_posts_that_are_refused(team):
    await team.start(git=True)
    faults, refusal = team.chat.faults, SlackRefused("chat.postMessage", "invalid_blocks")
    faults.spoil("send", refusal, lambda post: "forbidden" in post.text)
    await team.say("say it", "A forbidden word.")
    faults.spoil("send", refusal, lambda post: post.buttons)
    await team.say("deploy", run("make deploy"))
    faults.spoil(
        "send",
        SlackRefused("files.getUploadURLExternal", "file_uploads_disabled"),
        lambda post: post.file,
    )
    await team.say("send the readme", "Here.\nATTACH: README.md")
    await team.say("name it", Question("Which name?", ("Cart", "Basket")))
