"""Puts files back so that each is whole at every moment, whatever stops us.

Git first writes them all into a folder of the checkout, which is where a full disk shows. Then
each is renamed into its place.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from backends.beneath import (
    clear_way_beneath,
    move_beneath,
    open_beneath,
    remove_beneath,
    write_beneath,
)

STAGING_FOLDER = ".threadhand-restoring/"
STAGED_FILES = f"{STAGING_FOLDER}files/"


def begin_staging(root: Path) -> None:
    """Make an empty staging folder. Git ignores it, in case a kill leaves it behind."""
    end_staging(root)
    write_beneath(root, root / STAGING_FOLDER / ".gitignore", b"*\n")


def end_staging(root: Path) -> None:
    with suppress(OSError):
        (root / STAGING_FOLDER).unlink()  # only if something else has taken the name
    shutil.rmtree(root / STAGING_FOLDER, ignore_errors=True)


def move_into_place(root: Path, paths: Iterable[str]) -> None:
    """Rename each staged file to its place. Anything else in its way is renamed, and not lost."""
    for path in paths:
        staged = root / STAGED_FILES / path
        target = root / path
        if target.parent != root:
            clear_way_beneath(root, target.parent, for_folder=True)
        if target.is_dir() and not target.is_symlink():
            _clear_folder(root, target)
        _keep_permissions(root, staged, target)
        move_beneath(root, staged, target)


def _clear_folder(root: Path, folder: Path) -> None:
    try:
        remove_beneath(root, folder, is_folder=True)
    except OSError:  # it is not empty
        clear_way_beneath(root, folder, for_folder=False)


def _keep_permissions(root: Path, staged: Path, target: Path) -> None:
    """Give the staged file the permissions of the one that it replaces.

    Git records only whether a file is executable, and a private file must stay private.
    """
    with suppress(OSError), open_beneath(root, staged) as file:  # a link has no permissions
        present = target.lstat().st_mode
        if stat.S_ISREG(present) and present & stat.S_IRUSR:
            mode = present & 0o666
            if os.fstat(file.fileno()).st_mode & stat.S_IXUSR:
                mode |= (mode & 0o444) >> 2  # whoever may read it may run it
            os.fchmod(file.fileno(), mode)
