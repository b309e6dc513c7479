"""How the folders of worktrees and clones are named. These names are a stored format."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path


def checkouts_folder_name(main_checkout: Path) -> str:
    """The folder that holds a repository's worktrees and clones, one for each conversation."""
    digest = hashlib.sha256(os.fsencode(main_checkout)).hexdigest()[:8]
    return f"{main_checkout.name}-{digest}"


def stands_for(directory: Path, workspace: Path) -> bool:
    """Whether the directory is the workspace, or the same folder in a worktree or clone of it.

    Neither path may have a symbolic link in it.
    """
    if directory == workspace:
        return True
    for top in (workspace, *workspace.parents):  # a workspace can be a subfolder of its repository
        name = checkouts_folder_name(top)
        if name in directory.parts:
            _conversation, *inside = directory.parts[directory.parts.index(name) + 1 :] or ("",)
            return top.joinpath(*inside) == workspace
    return False
