"""Starts the run in namespaces of its own: a small disk, only loopback, and its own processes."""

import asyncio
import json
import signal
import subprocess
import sys
from dataclasses import asdict

from gateway.disk import FLOOR_MIB
from tests.e2e.chaos.tally import Tally
from tests.programs import ROOT, agent_cli, program

_DISK_MIB = FLOOR_MIB + 400


async def run(root, plan):
    """Returns the `Tally`. The logs and the data stay in `root`."""
    agent_cli("claude")  # here a missing program can still skip a test
    if plan.workers:
        program("temporal")
    (root / "disk").mkdir()
    (root / "plan.json").write_text(json.dumps(asdict(plan)))
    command = [*_namespaces(root / "disk"), sys.executable, "-m", "tests.e2e.chaos", str(root)]
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdin=subprocess.DEVNULL)
    try:
        assert await process.wait() == 0, f"the run broke off; its logs are in {root}"
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGINT)
            await process.wait()
    return Tally(**json.loads((root / "tally.json").read_text()))


def _namespaces(disk):
    """What to put before a command, or nothing if this machine cannot do it."""
    bubblewrap = [
        *("bwrap", "--dev-bind", "/", "/", "--die-with-parent"),
        *("--unshare-net", "--unshare-pid", "--proc", "/proc"),
        *("--size", str(_DISK_MIB * 2**20), "--tmpfs", str(disk)),
    ]
    try:
        subprocess.run([*bubblewrap, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return bubblewrap
