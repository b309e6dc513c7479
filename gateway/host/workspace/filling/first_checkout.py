"""Writes the files of a new worktree, clone or submodule: all of them, or none."""

from __future__ import annotations

from gateway.host.errors import HostError
from gateway.host.subprocesses import delete_contents
from gateway.host.workspace.filling.room import insist_on_room, insist_on_room_for_files
from gateway.host.workspace.git.config import config_parameters
from gateway.host.workspace.git.repo import Repo

# With these variables git writes only the pointers of Git LFS files. The host fetches them later.
SKIP_LARGE_FILES = config_parameters(
    [
        ("filter.lfs.process", ""),
        ("filter.lfs.smudge", ""),
        ("filter.lfs.clean", ""),
        ("filter.lfs.required", "false"),
    ]
)


async def check_out_all_files(repo: Repo, *, is_partial: bool = False) -> None:
    """Replace all that is in the folder by HEAD's files. No agent may have worked there.

    It starts afresh each time, since git writes its index even if it failed to write some files.
    """
    await delete_contents(repo.root, but=".git")
    (repo.git_dir / "index").unlink(missing_ok=True)
    if not is_partial:  # where git would download each file to learn its size
        await insist_on_room_for_files(repo)
    checkout = ("checkout", "--quiet", "--force", "--no-recurse-submodules")
    try:
        await repo.git(*checkout, writable=repo.history_paths, env=SKIP_LARGE_FILES)
    except HostError:
        try:
            insist_on_room(repo.root)  # git's own output would bury this cause
        finally:
            await delete_contents(repo.root, but=".git")  # or they would keep the disk full
        raise
