"""Finding and ending everything that a child process started, even after we were killed.

Agents put their shells in sessions of their own, and daemons lose their parent, so neither
process groups nor parent links are enough. Each tree carries a tag in its environment.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

TAG = "THREADHAND_PROCESS"
_GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL


def variable(process: psutil.Process, name: str) -> str | None:
    try:
        return process.environ().get(name)
    except (psutil.Error, OSError):
        return None


def members(
    tag: str, root: psutil.Process | None = None, skip: Collection[int] = ()
) -> list[psutil.Process]:
    """The living processes that carry the tag or descend from one that does, less `skip`."""
    found = [root] if root and running(root) else []
    untagged: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        if pid in skip or (root and pid == root.pid):
            continue
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if variable(process, TAG) == tag:
                found.append(process)
            else:
                untagged.setdefault(process.ppid(), []).append(process)
                # It cleared its environment and lost its parent, but not its session.
                if root and os.getsid(pid) == root.pid and not _reused(root):
                    found.append(process)
    for process in found:  # grows as it goes
        found += untagged.pop(process.pid, [])
    return [process for process in dict.fromkeys(found) if running(process)]


def end(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """Blocks until `find` finds nothing. It is asked again, since the dying may fork."""
    for attempt in range(8):
        if not (victims := list(find())):
            return
        for process in victims:
            with suppress(psutil.Error):
                process.kill() if attempt else process.terminate()
        victims = _survivors(victims, 0.2 if attempt else _GRACE_SECONDS)
        for process in victims:  # now, while we still know those that only a parent led to
            with suppress(psutil.Error):
                process.kill()


def running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def record(path: Path, child: psutil.Process | None) -> None:
    """Note who owns the tree that `path` is named after. No fsync: a reboot ends it anyway."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps({"owner": _identity(psutil.Process()), "child": _identity(child)}))
    draft.replace(path)


def reap(folder: Path) -> int:
    """End the recorded trees whose owner is gone, and return how many there were."""
    orphans: dict[Path, psutil.Process | None] = {}
    for path in folder.glob("*.json"):
        try:
            entry = json.loads(path.read_text())
            if _find(entry["owner"]) is None:
                orphans[path] = _find(entry["child"])
        except FileNotFoundError:
            continue
        except (ValueError, KeyError, TypeError):  # torn by a power cut
            orphans[path] = None
    end(lambda: [each for path, root in orphans.items() for each in members(path.stem, root)])
    for path in orphans:
        path.unlink(missing_ok=True)
    return len(orphans)


def _reused(root: psutil.Process) -> bool:
    return not root.is_running() and psutil.pid_exists(root.pid)


def _survivors(processes: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    # Not psutil.wait_procs, which would take the exit status that asyncio waits for.
    limit = time.monotonic() + seconds
    while (processes := list(filter(running, processes))) and time.monotonic() < limit:
        time.sleep(0.005)
    return processes


def _identity(process: psutil.Process | None) -> tuple[int, float] | None:
    """The pid and the start time. Linux counts that from boot, so setting the clock moves it."""
    with suppress(psutil.Error):
        if process:
            return process.pid, process.create_time() - (psutil.LINUX and psutil.boot_time())
    return None


def _find(identity: tuple[int, float] | None) -> psutil.Process | None:
    with suppress(psutil.Error):
        if identity and running(process := psutil.Process(identity[0])):
            current = _identity(process)
            return process if current and abs(current[1] - identity[1]) < 0.005 else None
    return None
