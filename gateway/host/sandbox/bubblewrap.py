"""The `bwrap` program: finding it, trying it, and its command line."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from backends.process.spawn import run_command
from gateway.host.sandbox.mounts import MountPlan

_TRIAL_SECONDS = 30
_HOW_TO_ALLOW_NAMESPACES = (
    "It needs user namespaces. Start a container with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`. On Ubuntu, give "
    "bwrap an AppArmor profile. docs/security.md has both."
)


def find_bubblewrap(environ: Mapping[str, str]) -> str | None:
    return shutil.which("bwrap", path=environ.get("PATH"))


async def why_unavailable(environ: Mapping[str, str]) -> str | None:
    """Why no sandbox can start on this machine, with the fix. None if one can."""
    program = find_bubblewrap(environ)
    if not program:
        return "`bwrap` is not on PATH. Install it (apt install bubblewrap; Linux only)."
    root = Path("/")
    plan = MountPlan()
    plan.read_only(root)
    argv = command_line(program, plan, root, ["/bin/sh", "-c", ":"], shares_network=True)
    trial = await run_command(argv, cwd=root, env={}, timeout=_TRIAL_SECONDS)
    if trial.returncode == 0:
        return None
    problem = trial.stderr.decode(errors="replace").strip().rstrip(".")
    return f"{program} cannot start a sandbox here: {problem}. {_HOW_TO_ALLOW_NAMESPACES}"


def command_line(
    program: str,
    plan: MountPlan,
    directory: Path,
    argv: Sequence[str],
    *,
    shares_network: bool,
) -> list[str]:
    """The command that runs `argv` in a sandbox. This blocks, as it prepares the mount points."""
    arguments = [program, "--unshare-all", "--die-with-parent", "--new-session"]
    if shares_network:
        arguments.append("--share-net")
    arguments += ["--cap-drop", "ALL"]  # or root could unmount what hides a file
    if os.geteuid() == 0:
        # Codex nests a sandbox of its own, and as root that needs this capability.
        arguments += ["--cap-add", "CAP_SETFCAP"]
    return [*arguments, *plan.arguments(), "--chdir", str(directory), "--", *argv]
