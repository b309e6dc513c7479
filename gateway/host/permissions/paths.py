"""Whether a path stays within some folders, for whichever program opens it."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from pathlib import Path

_MAX_LINKS = 40
_PER_PROCESS = ("/proc", "/dev")  # `/proc/self/cwd` leads us to one place and an agent to another


def stays_within(path: Path, roots: Sequence[Path]) -> bool:
    """Both as the kernel reads it, and for a program that first takes out each `..`."""
    ends = map(_follow, {str(path), os.path.normpath(path)})
    return all(end and any(map(end.is_relative_to, roots)) for end in ends)


def _follow(path: str) -> Path | None:
    """As `os.path.realpath`, but None where that would guess."""
    done, links = "/", 0
    rest = path.split("/")[::-1]
    while rest:
        step = os.path.normpath(os.path.join(done, rest.pop()))
        if done in _PER_PROCESS and step != "/dev/shm":
            return None
        try:
            target = os.readlink(step)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOENT, errno.ENOTDIR):
                return None
            done = step
            continue
        if (links := links + 1) > _MAX_LINKS:
            return None
        done = "/" if target.startswith("/") else done
        rest += target.split("/")[::-1]
    return Path(done)
