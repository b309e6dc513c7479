import asyncio
import json
import os
import sys
import time
from unittest.mock import Mock

import psutil
import pytest

from backends.process import descendants
from backends.process.descendants import environment_variable
from backends.process.spawn import reap_orphans, run_command, spawn
from tests.backends.harness import Sleeper, stop

OWNER = """
import asyncio, os, pathlib, sys
from backends.process.spawn import spawn

async def main(state, script):
    started = [
        await spawn(["sh", "-c", script], cwd=state, env=os.environ, state_dir=state)
        for _ in range(5)
    ]
    await asyncio.Event().wait()

asyncio.run(main(pathlib.Path(sys.argv[1]), sys.argv[2]))
"""
FULL_DISK = """
import errno
from backends.process import orphans

def no_room(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")

orphans.write_atomically = no_room
"""


def shell(script, directory, timeout=200, **options):
    argv = ["sh", "-c", script]
    return run_command(argv, cwd=directory, env=os.environ, timeout=timeout, **options)


async def test_both_pipes_are_drained_while_input_is_fed(tmp_path):
    data = b"x" * 3_000_000
    done = await shell("head -c 1000000 /dev/zero >&2; cat; exit 3", tmp_path, stdin=data)
    assert (done.returncode, done.stdout, len(done.stderr)) == (3, data, 1_000_000)


async def test_input_that_is_never_read_does_not_hang(tmp_path):
    assert (await shell("echo hi", tmp_path, stdin=b"x" * 3_000_000)).stdout == b"hi\n"


async def test_a_timeout_is_reported(tmp_path):
    sleeper = Sleeper()
    assert (await shell(sleeper.command, tmp_path, timeout=0.1)).timed_out
    assert not sleeper.processes()


async def test_what_a_command_leaves_behind_is_ended_though_it_holds_the_pipes(tmp_path):
    sleeper = Sleeper()
    done = await shell(f"setsid {sleeper.command} & echo hi", tmp_path, state_dir=tmp_path)
    assert (done.stdout, done.timed_out) == (b"hi\n", False)
    assert not sleeper.processes()
    assert not list(tmp_path.glob("processes/*"))


async def test_cancel_ends_the_detached_the_deaf_and_those_with_no_environment(tmp_path):
    sleeper = Sleeper()
    bare = f"env -i {sleeper.command}"
    script = f"trap '' TERM; {sleeper.detached}; ({bare} &); setsid {bare} & {sleeper.command}"
    task = asyncio.create_task(shell(script, tmp_path))
    await sleeper.started(4, task)
    task.cancel()
    await asyncio.sleep(0)
    await stop(task)  # a second cancel does not cut the clean-up short
    assert not sleeper.processes()


async def test_a_killed_owners_trees_are_reaped_and_a_living_owners_are_not(tmp_path):
    orphans, ours = Sleeper(), Sleeper()
    script = f"{orphans.detached}; {orphans.command}"
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, tmp_path, script)
    child = await spawn(ours.command.split(), cwd=tmp_path, env=os.environ, state_dir=tmp_path)
    try:
        await orphans.started(10)
        assert await reap_orphans(tmp_path) == 0
        owner.kill()
        await owner.wait()
        assert len(orphans.processes()) == 10
        assert await reap_orphans(tmp_path) == 5
        assert not orphans.processes()
        assert ours.processes()
    finally:
        await child.end()


async def test_trees_start_on_a_full_disk_and_are_reaped_only_once_their_owner_is_killed(tmp_path):
    sleeper = Sleeper()
    arguments = ("-c", FULL_DISK + OWNER, tmp_path, sleeper.command)
    owner = await asyncio.create_subprocess_exec(sys.executable, *arguments)
    try:
        await sleeper.started(5)
        assert await reap_orphans(tmp_path) == 0
    finally:
        owner.kill()
        await owner.wait()
    assert await reap_orphans(tmp_path) == 5
    assert not sleeper.processes()
    assert not list(tmp_path.glob("processes/*"))


async def test_a_reused_pid_and_a_torn_record_harm_nobody(tmp_path):
    sleeper = Sleeper()
    bystander = await spawn(sleeper.command.split(), cwd=tmp_path, env=os.environ)
    (tmp_path / "processes").mkdir()
    stale = {"owner": [os.getpid(), 1.0], "child": [bystander.pid, 1.0]}
    (tmp_path / "processes/stale.json").write_text(json.dumps(stale))
    (tmp_path / "processes/torn.json").write_text('{"own')
    try:
        assert await reap_orphans(tmp_path) == 2
        assert all(map(descendants.running, sleeper.processes()))
        assert bystander.returncode is None
    finally:
        await bystander.end()


@pytest.mark.parametrize("ticks", range(1, 9))
async def test_a_cancellation_while_the_child_starts_does_not_wait_for_its_children(
    tmp_path, ticks
):
    """On a busy machine the child can be well under way before asyncio has connected its pipes."""
    others = set(psutil.Process().children())
    script = "sleep 30 & echo $! >draft; mv draft pid; wait"
    task = asyncio.create_task(shell(script, tmp_path))
    for _ in range(ticks):
        await asyncio.sleep(0)
    has_started = bool(set(psutil.Process().children()) - others)
    while has_started and not (tmp_path / "pid").exists():
        time.sleep(0.001)  # holds up the loop
    task.cancel()
    await asyncio.wait([task], timeout=10)
    assert task.cancelled()
    if has_started:
        grandchild = int((tmp_path / "pid").read_text())
        assert not psutil.pid_exists(grandchild) or not descendants.running(
            psutil.Process(grandchild)
        )


def test_a_process_that_is_loading_its_next_program_still_shows_its_tag():
    loading = Mock(**{"ppid.return_value": 1, "status.return_value": psutil.STATUS_RUNNING})
    loading.cmdline.side_effect = [[], [], ["sleep"]]
    loading.environ.side_effect = lambda: {"TAG": "ours"} if loading.cmdline.call_count > 2 else {}
    assert environment_variable(loading, "TAG") == "ours"
