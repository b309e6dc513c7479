"""Finding and ending everything that a child process started. These functions block.

Agents put their shells in sessions of their own, and daemons lose their parent, so neither
process groups nor parent links are enough. Each tree carries a tag in its environment.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

import psutil

TAG_VARIABLE = "THREADHAND_PROCESS"
_GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
_KILL_SECONDS = 0.2  # for SIGKILL to take effect
_POLL_SECONDS = 0.005
_MAX_ROUNDS = 8
_MAX_EXEC_POLLS = 40
_KERNEL_PARENTS = (0, 2)


def running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def environment_variable(process: psutil.Process, name: str) -> str | None:
    """None if it is unset, or if the process's environment cannot be read."""
    try:
        variables = process.environ()
        if not variables:
            _wait_for_exec(process)
            variables = process.environ()
    except (psutil.Error, OSError):
        return None
    return variables.get(name)


def _wait_for_exec(process: psutil.Process) -> None:
    """While a process loads its next program, it shows no arguments and no variables."""
    for _ in range(_MAX_EXEC_POLLS):
        is_kernel_thread = process.ppid() in _KERNEL_PARENTS
        is_busy = process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        if is_kernel_thread or not is_busy or process.cmdline():
            return
        time.sleep(_POLL_SECONDS)


def find_tree(
    tag: str, root: psutil.Process | None = None, skip: Collection[int] = ()
) -> list[psutil.Process]:
    """The living processes that carry the tag or descend from one that does, less `skip`."""
    found = [root] if root and running(root) else []
    untagged_children: dict[int, list[psutil.Process]] = defaultdict(list)  # by their parent's pid
    for pid in psutil.pids():
        if pid in skip or (root and pid == root.pid):
            continue
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if environment_variable(process, TAG_VARIABLE) == tag:
                found.append(process)
                continue
            untagged_children[process.ppid()].append(process)
            # One that cleared its environment and lost its parent may still have its session.
            if root and _is_in_session_of(root, pid):
                found.append(process)
    for process in found:  # the list grows meanwhile, so children's children are reached too
        found += untagged_children.pop(process.pid, [])
    return [process for process in dict.fromkeys(found) if running(process)]


def end_all(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """End the processes that `find` returns, and ask again, since a dying process may fork."""
    for round_number in range(_MAX_ROUNDS):
        processes = list(find())
        if not processes:
            return
        if round_number == 0:
            _signal_each(processes, psutil.Process.terminate)
            survivors = _wait_for_exit(processes, _GRACE_SECONDS)
        else:
            _signal_each(processes, psutil.Process.kill)
            survivors = _wait_for_exit(processes, _KILL_SECONDS)
        # The next round would miss those that were found only through a parent that has now gone.
        _signal_each(survivors, psutil.Process.kill)


def _is_in_session_of(root: psutil.Process, pid: int) -> bool:
    if os.getsid(pid) != root.pid:
        return False
    root_pid_was_reused = not root.is_running() and psutil.pid_exists(root.pid)
    return not root_pid_was_reused


def _signal_each(processes: list[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            send(process)


def _wait_for_exit(processes: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    """Return those that still run when the time is up."""
    # Not psutil.wait_procs, which would take the exit status that asyncio waits for.
    deadline = time.monotonic() + seconds
    while True:
        processes = [process for process in processes if running(process)]
        if not processes or time.monotonic() >= deadline:
            return processes
        time.sleep(_POLL_SECONDS)
