"""Adds a working directory to a mount plan, with what git needs around it."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from backends.files import git_top
from gateway.host.layout import DataLayout
from gateway.host.permissions.paths import real_path
from gateway.host.sandbox.mounts import MountPlan

_HOLDS_HOME = (
    "The working directory holds the home folder, which a closed sandbox must hide. "
    "Choose a narrower workspace than this"
)


def add_checkout(
    plan: MountPlan,
    directory: Path,
    layout: DataLayout,
    *,
    hidden_home: Path | None,
    also: Sequence[Path] = (),
) -> None:
    """Make the directory writable, and `also` these paths.

    A closed sandbox has a `hidden_home`, which is the operator's. Raises `OSError` if the directory
    would show that, or if a link has taken its place, since a link may lead anywhere.
    """
    if real_path(directory) != directory:
        raise OSError(errno.ELOOP, "The working directory has become a link", str(directory))
    if hidden_home and hidden_home.is_relative_to(directory):
        raise OSError(errno.EPERM, _HOLDS_HOME, str(directory))

    if clone := layout.clone_around(directory):
        plan.read_only(layout.mirror_of(clone) / "objects")
        plan.writable(clone)
        also = [path for path in also if not path.is_relative_to(clone)]
    else:
        _add_repository(plan, directory, layout, hidden_home)
        plan.writable(directory)
        if replaced := _add_own_large_files(plan, directory, layout):
            also = [path for path in also if path != replaced]
    for path in also:
        _add_writable(plan, path, directory)


def _add_writable(plan: MountPlan, path: Path, directory: Path) -> None:
    if path.is_relative_to(directory) and not real_path(path).is_relative_to(directory):
        return  # a link out of the directory, which the agent could have made
    looks_like_a_folder = not path.suffix
    if looks_like_a_folder and not path.exists():
        path.mkdir(parents=True, exist_ok=True)
    plan.writable(path)


def _add_repository(
    plan: MountPlan, directory: Path, layout: DataLayout, hidden_home: Path | None
) -> None:
    """Show the repository that the directory belongs to, read-only."""
    top = layout.own_checkout_around(directory) or git_top(directory)
    if not top:
        return
    if hidden_home and top == directory and layout.unvetted_mark(directory).exists():
        return  # this `.git` may be an agent's, and could become a link just as we mount it
    if hidden_home and hidden_home.is_relative_to(top):
        return
    if not layout.real_root.is_relative_to(top):
        plan.read_only(top)
    if main_git_dir := _main_git_dir(top):
        plan.read_only(main_git_dir)
    # The host runs git here, outside the sandbox: hooks and config must not be the agent's.
    if top == directory and not os.path.islink(top / ".git"):
        plan.read_only(top / ".git")


def _add_own_large_files(plan: MountPlan, directory: Path, layout: DataLayout) -> Path | None:
    """Show a worktree's own Git LFS store in the place of the operator's, and return that place.

    Even `git status` writes to the store, and a sandbox must not write the operator's.
    """
    worktree = layout.own_checkout_around(directory)
    if not worktree or not layout.large_files_of(worktree).is_dir():
        return None
    if not (main_git_dir := _main_git_dir(worktree)):
        return None
    plan.own(main_git_dir / "lfs", layout.large_files_of(worktree))
    return main_git_dir / "lfs"


def _main_git_dir(worktree: Path) -> Path | None:
    """The `.git` folder of the repository that this is a worktree of, if it is one."""
    git_file = worktree / ".git"
    if not git_file.is_file():
        return None
    try:
        record = real_path(worktree / git_file.read_text().removeprefix("gitdir:").strip())
        link_back = real_path(record / (record / "gitdir").read_text().strip())
    except (OSError, ValueError):
        return None
    # An agent may have written the `.git` file, so the repository must point back at it.
    if link_back != git_file or record.parent.name != "worktrees":
        return None
    git_dir = record.parent.parent
    return git_dir if (git_dir / "HEAD").is_file() else None
