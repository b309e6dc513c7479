"""`!pr`, its refusals, and the news of a pull request."""

from gateway.forge.interface import CommentKind, ForgeError, ForgeRefused, PullState
from tests.host.scripted import sh
from tests.hub.harness.chat import BOB, RANDOM, thread_of
from tests.hub.harness.clock import DAY, HOUR, MINUTE
from tests.hub.harness.forge import PROJECT, STRANGER
from tests.snapshots.harness.agent import HANG, changes
from tests.snapshots.harness.scene import scene

ROUND = changes("echo 'total = round(price * count, 2)' > src/cart.py")
TAX = changes("echo 'tax = 0.2' >> src/cart.py")


async def task(team, **settings):
    await team.start(remote=True, **settings)
    with team.unprinted():
        return thread_of(await team.say("!task round the total", ROUND))


async def published(team, **settings):
    thread = await task(team, **settings)
    with team.unprinted():
        await team.say("!pr", place=thread)
        await team.press("Allow")
    return thread


def write_failing_hook(path, words):
    path.write_text(f"#!/bin/sh\necho '{words}'; exit 1\n")
    path.chmod(0o755)


def push_as_reviewer(team, command):
    branch = team.forge.pull.shown.branch
    sh(
        team.root,
        f"""git clone -q -b {branch} remote.git other; cd other
        {command}; git commit -qam Review; git push -q""",
    )


@scene
async def test_opening_and_updating(team):
    thread = await task(team)
    await team.press("Open PR")
    await team.press("Allow")
    await team.say("!pr", place=thread)
    await team.say("!status all", place=thread)
    push_as_reviewer(team, "echo more >> README.md")
    with team.unprinted():
        await team.say("add the tax", TAX, place=thread)
    await team.say("!pr", place=thread)
    await team.press("Allow")
    team.forge.pull.change(state=PullState.MERGED)
    await team.wait(MINUTE, "the pull request is merged")
    await team.say("!usage repository", place=thread)


@scene
async def test_from_the_shared_checkout(team):
    await team.start(remote=True, check_command="true")
    await team.say("!pr")
    with team.unprinted():
        await team.say("round the total", ROUND)
    await team.say("!pr")
    await team.press("Deny")


@scene
async def test_refusals(team):
    thread = await task(team)
    team.claude.proposal = "I cannot think of one."
    hook = team.root / "remote.git/hooks/pre-receive"
    write_failing_hook(hook, "The branch is protected.")
    await team.say("!pr", place=thread)
    await team.press("Allow")
    hook.unlink()
    hook = team.hub.workspace / ".git/hooks/pre-push"
    write_failing_hook(hook, "2 lint errors")
    with team.unprinted():
        await team.say("!pr Round the total", place=thread)
    await team.press("Allow")
    hook.unlink()
    team.forge.error = ForgeRefused("The token may not open pull requests.")
    with team.unprinted():
        await team.say("!pr Round the total", place=thread)
    await team.press("Allow")
    team.sh("git config remote.origin.uploadpack 'echo Permission denied. >&2; false'")
    await team.say("!pr", place=thread)


@scene
async def test_news(team):
    await published(team, pr_follow="notify")
    pull = team.forge.pull
    pull.check("tests", summary="2 failed", url=f"{PROJECT.url}/runs/1")
    await team.wait(MINUTE, "a check fails")
    pull.review(
        "Round the tax too.", kind=CommentKind.CHANGES_REQUESTED, file="src/cart.py", line=1
    )
    await team.wait(MINUTE, "a reviewer asks for changes")
    await team.press("Fix this")
    await team.press("Fix this", by=BOB)
    team.forge.unknown.add(STRANGER)
    pull.review("Me too.", by=STRANGER)
    pull.change(has_conflict=True)
    await team.wait(5 * MINUTE, "a stranger comments, and the base branch moves on")
    team.forge.error = ForgeRefused("The token has expired.")
    await team.wait(5 * MINUTE, "the token expires")
    team.forge.error = None
    pull.change(state=PullState.CLOSED)
    await team.wait(HOUR, "the pull request is closed")
    await team.press("Fix this")


@scene
async def test_automatic_fixes(team):
    thread = await task(team, pr_follow="fix")
    await team.say("!pr", place=thread)
    with team.unprinted():
        await team.press("Allow")
    team.claude.will(HANG, TAX, "The tax was missing.")
    team.forge.pull.check("tests", summary="2 failed")
    await team.wait(MINUTE, "a check fails")
    await team.wait()
    await team.finish()
    await team.forge.get(team.forge.pull.link)
    team.claude.will(
        changes("mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml")
    )
    team.forge.pull.check("tests", summary="1 failed")
    await team.wait(MINUTE, "a check fails again")
    await team.press("Deny")


@scene
async def test_a_task_on_a_pull_request(team):
    await team.start(remote=True)
    team.forge.add(1, state=PullState.MERGED)
    team.forge.add(2, state=PullState.CLOSED)
    team.forge.add(3, is_from_fork=True)
    team.forge.add(4, branch="lost")
    for number in range(1, 6):
        await team.say(f"!task {PROJECT.url}/pull/{number}")
    team.forge.error = ForgeError("The server did not answer.")
    await team.say(f"!task {PROJECT.url}/pull/1")
    await team.say("!task https://elsewhere.example/team/api/pull/1")


@scene
async def test_when_others_have_pushed(team):
    thread = await published(team, pr_follow="fix")
    await team.say(f"!task {team.forge.pull.link.url}", by=BOB, place=RANDOM)
    push_as_reviewer(team, "echo 'total = 0' > src/cart.py")
    await team.forge.get(team.forge.pull.link)
    team.forge.pull.check("tests", summary="2 failed")
    team.forge.pull.check("lint")
    team.forge.pull.check("lint", ref="main")
    await team.wait(MINUTE, "a reviewer pushes, and checks fail")
    with team.unprinted():
        await team.say("add the tax", TAX, place=thread)
    await team.say("!pr", place=thread)
    await team.wait(14 * DAY, "two weeks pass")


@scene
async def test_a_failing_check(team):
    await team.start(remote=True, check_command="echo '2 tests failed'; false", repair_rounds=0)
    with team.unprinted():
        thread = thread_of(await team.say("!task round the total", ROUND))
    await team.say("!pr", place=thread)


@scene
async def test_what_a_push_card_warns_of(team):
    thread = await published(team)
    with team.unprinted():
        amend = changes("git commit -q --amend -m 'Round the total'")
        await team.say("amend the commit", TAX, amend, place=thread)
    await team.say("!pr", place=thread)
    await team.say("!deny not yet", place=thread)
