"""Refusals, agents' errors, usage limits and restarts."""

import shutil

from backends.types import (
    BackendError,
    ErrorKind,
    Retrying,
    ToolStatus,
)
from gateway.host.host import Host
from gateway.hub.commands import status
from gateway.model.runner import ToolRecord
from tests.hub.harness.chat import ALICE, BOB, CAROL, GROUP, RANDOM
from tests.hub.harness.clock import DAY, MINUTE
from tests.snapshots.harness.agent import HANG, fails, run
from tests.snapshots.harness.scene import scene

VENDORS_WORDS = {
    ErrorKind.TIMEOUT: "No answer after 30 minutes.",
    ErrorKind.SESSION_LOST: "No conversation found.",
    ErrorKind.AUTH: 'API Error: 401 {"error":{"type":"authentication_error","message":"Bad key"}}',
    ErrorKind.RATE_LIMIT: "Too many requests.",
    ErrorKind.UNAVAILABLE: 'API Error: 529 {"error":{"message":"Overloaded"}}',
    ErrorKind.MAX_TURNS: "Reached the maximum of 100 turns.",
    ErrorKind.FAILED: "The process exited with code 1.",
}
QUOTA = fails(ErrorKind.RATE_LIMIT, "You have hit your usage limit. Try again in 3 hours.")


@scene
async def test_refusals(team):
    await team.start(allowed_users=f"{ALICE},{GROUP}")
    await team.say("hello", by=CAROL)
    with team.unprinted():
        await team.say("deploy", run("make deploy"))
        await team.wait()
    await team.press("Allow", by=CAROL)
    await team.press("Stop", by=CAROL)
    team.chat.broken_profiles.add(BOB)
    await team.press("Allow", by=BOB)
    with team.unprinted():
        await team.say("!stop")
    await team.say("hello", by=BOB, place=RANDOM)
    with team.unprinted():
        await team.say("hello", place=RANDOM)
        await team.wait()
    await team.happens("the chat service keeps failing on bob", team.clock.advance(2 * MINUTE))


@scene
async def test_each_kind_of_error(team):
    await team.start()
    for kind in ErrorKind:
        failure = fails(kind, VENDORS_WORDS[kind])
        if kind is ErrorKind.SESSION_LOST:  # the first is mended with a new session
            team.claude.will(failure)
        await team.say(f"meet {kind.name}", failure)
    await team.press("Continue")
    await team.press("Continue")
    await team.press("Try again")


@scene
async def test_other_errors(team):
    def crash(request):
        raise KeyError("choices")

    await team.start()
    refused = fails(ErrorKind.FAILED, "The prompt is too long.", rejected=True)
    await team.say("read all of this", refused)
    await team.say("meet a bug", crash)
    await team.say("meet an outage", Retrying(ErrorKind.UNAVAILABLE, "Overloaded"))
    await team.say("go on", fails(ErrorKind.SESSION_LOST, "No conversation found."))
    await team.say("read this", refused)
    shutil.rmtree(team.hub.workspace)
    await team.say("hello")


@scene
async def test_a_usage_limit(team):
    await team.start(allowed_backends="claude,codex")
    await team.say("fix the total", QUOTA)
    await team.press("Wait for the reset")
    await team.wait()
    await team.say("!status all")
    await team.press("Continue on codex", by=BOB)
    await team.press("Wait for the reset")


@scene
async def test_a_fallback(team):
    await team.start(backend_fallbacks="codex")
    await team.say("fix the total", QUOTA)


@scene
async def test_restarts(team):
    await team.start(agent_access="full")
    await team.say("think", HANG)
    await team.happens("the bot crashes, and starts again", team.hub.crash_and_restart())
    await team.say("deploy", run("make deploy", status=ToolStatus.RUNNING), HANG)
    await team.happens("the bot crashes, and starts again", team.hub.crash_and_restart())
    await team.press("Continue")
    await team.say("!log")
    team.claude.will(HANG)
    await team.say("think", HANG)
    for _ in range(2):
        await team.happens("the bot crashes, and starts again", team.hub.crash_and_restart())
    await team.hub.stop()
    team.chat.write("fix the total")
    await team.clock.leap(1.5 * DAY)
    await team.happens(
        "the bot starts after a day and a half, and finds a request", team.hub.start()
    )


@scene
async def test_workers(team):
    """The workers and their words are scripted, since real ones need a Temporal server."""
    team.hub.agent = None
    await team.start()
    await team.say("slow work")
    deploy = ToolRecord(run("make deploy", status=ToolStatus.RUNNING), "allowed")
    await team.workers.last.show(host="build-1", tools=(deploy,))
    await team.happens(
        "its worker dies",
        team.workers.last.lose("Worker build-1 stopped responding during this turn."),
    )
    await team.press("Continue")
    await team.workers.last.show(
        host="build-1", blocked="Waiting for worker build-1, which is away."
    )
    await team.wait()
    await team.press("Move to another worker")


@scene
async def test_a_fallback_that_cannot_run(team):
    async def not_installed():
        raise BackendError("`codex` was not found. Install it, or set its `command`.")

    team.codex.validate = not_installed
    await team.start(backend_fallbacks="codex", allowed_backends="claude,codex")
    await team.say("fix the total", QUOTA)
    await team.say("!backend codex")
    await team.say("fix the total")


@scene
async def test_a_bug_of_ours(team):
    def bug(*arguments):
        raise KeyError("bug")

    await team.start()
    team.monkeypatch.setattr(Host, "_prepare", bug)
    await team.say("fix the total")
    team.monkeypatch.setattr(status, "_describe_queue", bug)
    await team.say("!status")
