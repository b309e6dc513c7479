"""Rows of results, and the table that they make."""

import os
import platform
import re
import sqlite3
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    comparison: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def duration(seconds):
    return f"{seconds * 1000:.1f} ms" if abs(seconds) < 1 else f"{seconds:.2f} s"


def memory(size):
    return f"{size / 2**20:.1f} MiB"


def times(work, ours, name, theirs, at_most=None, unit=duration):
    row = (work, unit(ours), f"{name}: {unit(theirs)}", f"{ours / theirs:.2f}×")
    if at_most is None:
        return Row(*row)
    return Row(*row, f"at most {at_most:g}×", ours <= at_most * theirs)


def faster(work, ours, name, theirs, at_least=None):
    row = (work, duration(ours), f"{name}: {duration(theirs)}", f"{theirs / ours:.1f}× as fast")
    if at_least is None:
        return Row(*row)
    return Row(*row, f"at least {at_least:g}×", theirs >= at_least * ours)


def added(work, ours, name, theirs, at_most):
    extra = ours - theirs
    row = (work, duration(ours), f"{name}: {duration(theirs)}", f"{extra * 1000:+.1f} ms")
    return Row(*row, f"at most +{at_most * 1000:g} ms", extra <= at_most)


def within(work, seconds, limit):
    return Row(work, duration(seconds), target=f"at most {limit:g} s", met=seconds <= limit)


def table(rows):
    verdict = {True: "met", False: "**missed**", None: ""}
    lines = [("Work", "Figure", "Comparison", "Ratio", "Target", "Result"), ("---",) * 6]
    lines += [(r.work, r.figure, r.comparison, r.ratio, r.target, verdict[r.met]) for r in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _commit_seconds():
    """What durability costs on the disk that holds the daemons' data."""
    took = []
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/probe.db", isolation_level=None)) as db,
    ):
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (n)")
        for _ in range(50):
            began = time.monotonic()
            db.execute("INSERT INTO t VALUES (1)")
            took.append(time.monotonic() - began)
    return median(took)


def machine():
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return (
        f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()} {platform.release()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version} (a synced commit takes {duration(_commit_seconds())}); "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )
