"""The commands that need no repository, with their errors."""

from gateway.hub.commands.table import COMMANDS
from tests.host.scripted import sh
from tests.hub.harness.chat import BOB, RANDOM, thread_of
from tests.hub.harness.clock import DAY
from tests.snapshots.harness.agent import HANG
from tests.snapshots.harness.scene import scene


@scene
async def test_help(team):
    await team.start()
    for text in ("!help", "!help stauts", "!help nonsense", "!stauts", "!nonsense"):
        await team.say(text)


@scene
async def test_help_for_each_command(team):
    await team.start()
    for name in sorted(COMMANDS):
        await team.say(f"!help {name}")


@scene
async def test_choosing(team):
    await team.start(allowed_backends="claude,codex")
    await team.say("!backend")
    for rest in ("claude", "gemini", "codex"):
        await team.say(f"!backend {rest}")
    for rest in ("", "cheap", "two words"):
        await team.say(f"!model {rest}")
    for rest in ("", "full", "some", "read-only"):
        await team.say(f"!access {rest}")
    await team.say("!undo")
    await team.say("!pr")
    for rest in ("", "src/** tests/**", "/etc", "all"):
        await team.say(f"!scope {rest}")


@scene
async def test_access_that_needs_a_sandbox(team):
    await team.start(agent_access="full")
    await team.say("!access auto")


@scene
async def test_steering(team):
    await team.start()
    for text in ("!stop", "!steer", "!task", "!compact", "!new"):
        await team.say(text)
    await team.say("fix the total", HANG)
    await team.say("!access read-only")
    await team.say("!stop", by=BOB)
    await team.say("!steer leave the tests alone")
    await team.say("!compact")
    await team.say("fix the tax", HANG)
    await team.say("!new")


@scene
async def test_handoff(team):
    await team.start()
    await team.say("!handoff")
    await team.say("!resume")
    with team.unprinted():
        await team.say("hello")
    await team.say("!handoff")
    await team.say("fix the total", by=BOB)
    await team.wait()
    await team.say("!status all")
    await team.press("Take it back", by=BOB)
    team.claude.has_terminal = False
    await team.say("!handoff")


@scene
async def test_skills(team):
    await team.start()
    await team.say("!skills")
    team.sh("mkdir -p .claude/commands; echo 'Cut a release.' > .claude/commands/release.md")
    await team.say("!skills")
    await team.say("!skill relaese")
    await team.say("!skill")
    await team.say("!access none")
    await team.say("!skills")


@scene
async def test_repositories(team):
    await team.start(git=True)
    await team.say("!repo")
    for name in ("docs", "pay"):
        sh(team.root, f"git clone -q shop {name}")
    repositories = {
        "docs": {"path": str(team.root / "docs")},
        "pay": {"path": str(team.root / "pay"), "users": [BOB]},
    }
    await team.hub.restart(repositories=repositories)
    for text in (
        "!repo",
        "!repo dcos",
        "!repo pay",
        "!repo docs now",
        "!repo docs",
        "!repo docs",
        "hello",
        "repo:docs repo:pay hello",
        "repo:docs !status",
    ):
        await team.say(text)
    await team.say("repo:pay hello", by=BOB)
    await team.say("repo:docs", place=RANDOM)
    await team.say("work", HANG)
    await team.say("!repo default")
    await team.say("!repo", place=thread_of(await team.say("!task repo:docs hello")))
    await team.finish()
    await team.say("!repo default")


@scene
async def test_commands_outside_a_thread(team):
    await team.start(session_scope="thread")
    await team.say("stop")
    await team.say("fix the total", HANG)
    await team.say("!log")
    await team.say("!status")
    await team.say("stop")
    await team.say("fix the tax", HANG)
    await team.say("and the docs", HANG)
    await team.say("stop")


@scene
async def test_dismissing_a_request_that_waits(team):
    await team.start()
    with team.unprinted():
        await team.say("think", HANG)
        await team.happens("it crashes", team.hub.crash())
        await team.clock.leap(2 * DAY)
        await team.happens("it starts again", team.hub.start())
    await team.say("!status")
    await team.say("stop")
    await team.press("Continue")
