"""The cost of a checkpoint beside `git status`, on a repository of 50,000 files.

Run `.venv/bin/python bench/checkpoints.py`. It exits 1 if the ratio is above 2.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.changes.checkpoints import Checkpoints
from gateway.host.workspace.git.repo import Repo

FILES, DIRTY, ROUNDS, TARGET = 50_000, 20, 21, 2
ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}


def git(root: Path, *args: str) -> None:
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")
    subprocess.run(["git", *identity, *args], cwd=root, env=ENV, check=True, capture_output=True)


def build(root: Path) -> None:
    for number in range(FILES):
        folder = root / f"package{number // 2_500}" / f"module{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.py").write_text(f"value = {number % 100}\n")
    git(root, "init", "--quiet")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message=first")
    time.sleep(1.1)  # git rereads every file that is as new as its index
    git(root, "status")


async def measure(label: str, root: Path, checkpoints: Checkpoints) -> float:
    plain, ours = [], []
    for _ in range(ROUNDS):  # interleaved, so that both meet the same load
        start = time.perf_counter()
        git(root, "status")
        middle = time.perf_counter()
        await checkpoints.take()
        plain.append(middle - start)
        ours.append(time.perf_counter() - middle)
    status, checkpoint = statistics.median(plain), statistics.median(ours)
    print(
        f"{label}: git status {status * 1000:.0f} ms, checkpoint {checkpoint * 1000:.0f} ms, "
        f"ratio {checkpoint / status:.2f}"
    )
    return checkpoint / status


async def main(folder: Path) -> bool:
    root, data = folder / "repo", folder / "data"
    build(root)
    commands = CommandRunner(env=ENV, credentials={}, timeout=60, state_dir=data / "agents")
    repo = Repo.find(root, commands, below=data)
    assert repo
    checkpoints = Checkpoints(repo, data / "checkpoints")
    clean = await measure("clean", root, checkpoints)
    for number in range(DIRTY):
        (root / f"package0/module0/file{number}.py").write_text("changed\n")
        (root / f"new{number}.py").write_text(f"new = {number}\n")
    dirty = await measure(f"{DIRTY} changed and {DIRTY} new files", root, checkpoints)
    return max(clean, dirty) <= TARGET


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if asyncio.run(main(Path(temporary).resolve())) else 1)
