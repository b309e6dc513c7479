"""An installation of the first release is killed in the middle of its work, and goes on here."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.harness import COMMAND, alive
from tests.programs import ROOT

pytestmark = pytest.mark.slow

RELEASE = "87862cbf6d0ec9190cb156d3bf29df4c8093b583"
PACKAGES = ("backends", "gateway", "migrations")

FINISHED = "RUN: echo changed > a.txt; echo untracked > b.txt; echo first"
ON_A_CARD = "RUN: echo x >> runs; echo second"
WAITING = "PING-third"


@pytest.fixture
def released_command(tmp_path):
    """Runs the release's own source, on today's dependencies."""
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"this copy's history lacks commit {RELEASE[:7]}: try `git fetch --unshallow`")
    source = tmp_path / "release"
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, *PACKAGES], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    # Python looks for packages beside a script first.
    script = source / "threadhand"
    script.write_text("from gateway.cli import main\n\nmain()\n")
    return [sys.executable, str(script)]


async def leave_work_unfinished(site, chat):
    """Returns the open card, and the worktree of its thread."""
    root = await chat.say(FINISHED)
    await chat.click(await site.card(), "Allow")
    await site.post("DONE: first")
    await site.idle()
    await chat.say(ON_A_CARD, thread=root.id, mention=False)
    card = await site.card()
    await chat.say(WAITING, thread=root.id, mention=False)
    states = [("done",), ("running",), ("waiting",)]
    await site.until(lambda: site.sql("SELECT state FROM turns ORDER BY id") == states)
    await site.until(lambda: not site.sql("SELECT 1 FROM outbox WHERE message_id IS NULL"))
    ((directory,),) = site.sql("SELECT directory FROM conversations")
    return card, Path(directory)


@pytest.mark.parametrize("backend", ["claude", "openai"])
async def test_a_killed_release_goes_on_under_this_version(
    site, chat, model, released_command, backend
):
    site.make_repository({"a.txt": "original\n"})
    site.command = released_command
    await site.use(backend, SESSION_SCOPE="thread").start()
    assert site.sql("PRAGMA user_version") == [(1,)], "this is not the release"
    card, worktree = await leave_work_unfinished(site, chat)
    assert worktree.is_relative_to(site.data)
    (session,) = site.sql("SELECT backend, session_id FROM sessions")
    agents = site.children()

    await site.kill()
    site.command = [COMMAND]
    await site.start()
    assert not any(map(alive, agents))

    # The session goes on. A new one would get the first request inside a recap, in one message.
    resumed, *_ = await site.until(
        lambda: [request for request in model.requests if "earlier attempt" in request.prompt]
    )
    assert resumed.user_texts[0] == f"alice: {FINISHED}"
    assert not (worktree / "runs").exists()

    # The old card allows its command, and each message gets one answer.
    await chat.click(card, "Allow")
    await site.post("ECHO-third")
    await site.until(lambda: site.events("caught up"))
    await site.idle()
    assert (worktree / "runs").read_text() == "x\n"
    assert "Allowed by alice" in chat.look(card).text and not chat.look(card).buttons
    cards = site.posts("May the agent")
    answers = [post.text.partition("\n")[0] for post in site.posts() if post not in cards]
    assert len(cards) == 2 and answers == ["DONE: first", "DONE: second", "ECHO-third"]
    assert site.sql("SELECT backend, session_id FROM sessions") == [session]

    # The uncommitted work is there, and so is the checkpoint from before it.
    in_thread = {"thread": card.thread, "mention": False}
    assert "+untracked" in (await site.ask("!diff", "+changed", **in_thread)).text
    await site.ask("!undo", "Undid", **in_thread)
    assert site.git("diff", "--name-only", cwd=worktree) == "a.txt"
    assert (worktree / "b.txt").exists() and not (worktree / "runs").exists()
    await site.ask("!undo", "Undid", **in_thread)
    assert site.git("status", "--porcelain", cwd=worktree) == ""
