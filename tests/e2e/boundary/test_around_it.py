"""What goes with the boundary: the older limits, moving in, workers, `enter` and `doctor`."""

import asyncio
import json
import os
import pty
import re
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.e2e.boundary.team import KEY, cards, on_every_backend, run, under_auto, write
from tests.e2e.harness import Site
from tests.standins.chat import until
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow


def directory(site):
    return Path(site.sql("SELECT directory FROM conversations WHERE directory != ''")[0][0])


@on_every_backend
async def test_released_work_moves_in_and_the_limits_hold_there(site, chat, model, backend):
    site.make_repository({"a.txt": "one\n", "deploy.yml": "keep\n"})
    limits = {"DENY_RULES": "Bash(git push)", "FORBIDDEN_GLOBS": "deploy.yml", "REPAIR_ROUNDS": "0"}
    under_auto(site, backend, WORKTREES="all", **limits)
    await site.start(SANDBOX="off", AGENT_ACCESS="full")
    await site.ask("PING-1", "ECHO-1")
    await run(site, "echo two > a.txt; git commit -qam Second; echo draft > b.txt")
    await site.stop()

    await site.start(SANDBOX="bubblewrap", AGENT_ACCESS="auto")
    shown = await run(site, "git stash -uq && git stash pop -q && git log --oneline && cat b.txt")
    assert "Second" in shown and "draft" in shown
    assert sum("PING-1" in text for text in model.requests[-1].user_texts[:-1]) == 1
    assert not site.posts("could not resume")

    await site.ask("RUN: touch pushed; git push", "")
    await site.ask("RUN: echo bad | tee deploy.yml a.txt; git commit -qam Third", "deploy.yml")
    assert (directory(site) / "deploy.yml").read_text() == "keep\n"
    await site.ask("!undo", "Undid")
    assert (directory(site) / "a.txt").read_text() == "two\n"
    assert not (directory(site) / "pushed").exists()
    assert cards(site) == 0


async def test_a_worker_keeps_the_boundary_and_its_card_crosses_to_the_hub(
    site, chat, model, index, tmp_path
):
    async with TemporalServer(tmp_path / "temporal") as temporal:
        worker = Site(tmp_path / "worker", model=model)
        worker.make_repository({"README": "hello\n"})
        write(worker.home, {".ssh/id_dummy": "SECRET-ssh"})
        under_auto(worker, "claude", TEMPORAL_ADDRESS=temporal.address)
        del site.env["WORKSPACE_DIR"]
        try:
            await worker.launch("worker")
            await site.start(
                TEMPORAL_ADDRESS=temporal.address, AGENT_BACKEND="claude", AGENT_ACCESS="auto"
            )
            fetching = asyncio.create_task(run(site, f"curl -s {index.url}/adder"))
            label = "Allow for this conversation"
            await chat.click(await site.card(label), label)
            assert "1.0.0" in await fetching
            shown = await run(site, f"cat {worker.home}/.ssh/*; env; curl -s {index.url}/adder")
            assert "1.0.0" in shown and "SECRET-ssh" not in shown and KEY not in shown
            assert cards(site) == 1
        finally:
            await worker.close()
            await site.close()


async def test_handoff_continues_in_a_terminal_inside_the_sandbox(site, model):
    site.make_repository({"README": "hello\n"})
    write(site.home, {".ssh/id_dummy": "SECRET-ssh"})
    await under_auto(site, "claude").start()
    await site.ask("PING-1", "ECHO-1")
    handoff = await site.ask("!handoff", "threadhand enter")
    command = re.search(r"DATA_DIR=.*", handoff.text)[0]

    screen = bytearray()
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)

    def shows(text):
        with suppress(OSError):
            screen.extend(os.read(ours, 2**16))
        return text.encode() in screen

    # A terminal need not have the daemon's settings.
    env = {name: value for name, value in site.env.items() if name not in ("SANDBOX", "DATA_DIR")}
    terminal = await asyncio.create_subprocess_shell(
        f"exec env {command}", env=env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    try:
        await until(lambda: shows("ECHO-1"), 90)
        os.write(ours, b"PING-2")
        await until(lambda: shows("PING-2"), 90)
        os.write(ours, b"\r")
        # It draws only what changed, and its spinner's word may have begun with the same E.
        await until(lambda: shows("CHO-2"), 90)
        assert any("PING-1" in text for text in model.requests[-1].user_texts)
        agent = psutil.Process(terminal.pid).children(recursive=True)[-1]
        assert os.path.exists(f"/proc/{agent.pid}/root{directory(site)}/README")
        assert not os.path.exists(f"/proc/{agent.pid}/root{site.home}/.ssh")
    except TimeoutError:
        pytest.fail(screen.decode(errors="replace"))
    finally:
        with suppress(ProcessLookupError):
            terminal.terminate()
        await terminal.wait()
        os.close(ours)
        os.close(theirs)


async def test_enter_names_the_fix_for_an_unknown_conversation(site):
    result = await site.cli("enter", "../nobody")
    assert result.code == 1 and "`!handoff`" in result.err


async def test_doctor_tries_the_boundary_from_inside_and_changes_nothing(site):
    write(site.home, {".ssh/id_dummy": "SECRET-ssh"})
    under_auto(site, "claude")
    sound = (await site.cli("doctor")).out
    assert re.search(r"Boundary +ok +closed", sound), sound
    assert re.search(r"Sandbox claude +ok +starts inside, and no credential goes in", sound)
    assert not site.data.exists()

    leaky = (await site.cli("doctor", SANDBOX_READ=str(site.home))).out
    assert re.search(rf"Boundary +warn +agents can read {site.home}/.ssh", leaky), leaky
    assert f"agents are shown all of {site.home}" in leaky


async def test_ask_says_in_which_clone_its_changes_are(site):
    site.make_repository({"README": "hello\n"})
    result = await under_auto(site, "openai").cli("ask", "WRITE: a.txt", "--json")
    clone = json.loads(result.out)["directory"]
    assert Path(clone, "a.txt").exists() and f"The changes are in {clone}" in result.err
