"""Checks that each workspace is a git repository that this user can write in."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from backends.process.spawn import run_command
from gateway.model.checks import Check
from gateway.settings import Settings

_GIT_TIMEOUT_SECONDS = 30


async def check_workspaces(settings: Settings) -> list[Check]:
    checks = []
    git = shutil.which("git", path=settings.environ.get("PATH"))
    if not git:
        checks.append(Check("git", "warn", "not on PATH", "Install it for worktrees and diffs."))
    if not settings.workspace_dir:
        detail = "`serve` uses an empty folder, `chat` and `ask` the current one"
        checks.append(Check("WORKSPACE_DIR", "ok", f"not set: {detail}"))
    for label, path in settings.workspaces().items():
        if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            checks.append(Check(label, "fail", f"cannot open {path}", "Correct the path."))
        elif not os.access(path, os.W_OK):
            checks.append(Check(label, "warn", f"cannot write in {path}", "Give it to this user."))
        elif git:
            checks.append(await _check_has_commit(settings, git, label, path))
    return checks


async def _check_has_commit(settings: Settings, git: str, label: str, path: Path) -> Check:
    environ = {name: settings.environ.get(name, "") for name in ("PATH", "HOME")}
    argv = [git, "rev-parse", "--verify", "HEAD"]
    result = await run_command(argv, cwd=path, env=environ, timeout=_GIT_TIMEOUT_SECONDS)
    if result.returncode:
        first_line = result.stderr.decode(errors="replace").partition("\n")[0]
        fix = "Worktrees, !diff, !undo and !pr need a git repository with a commit."
        return Check(label, "warn", f"{path}: {first_line}", fix)
    return Check(label, "ok", f"{path}, a git repository")
