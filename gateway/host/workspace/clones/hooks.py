"""Copies the repository's hooks into a clone, where they run inside the sandbox."""

from __future__ import annotations

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from backends.beneath import open_beneath, read_beneath, write_beneath
from gateway.host.workspace.clones.plumbing import HostRepo
from gateway.host.workspace.clones.source import Source

_HUSKY_FOLDER = "_"  # husky generates it at `npm install`, and git ignores it


async def copy_hooks(source: Source, draft: HostRepo) -> None:
    """Give the draft the operator's hooks. If they are among the checked-out files, point there."""
    folder = await _hooks_folder(source)
    if among_files := _among_files(source, folder):
        await draft.configure([("core.hooksPath", str(among_files))])
        return
    await asyncio.to_thread(_copy_into_git_folder, source, folder, draft.git_dir, Path("hooks"))
    if source.setting("core.hookspath"):  # the user's own config may name it inside as well
        await draft.configure([("core.hooksPath", ".git/hooks")])


async def copy_generated_hooks(source: Source, clone: Path) -> None:
    """Add what husky has generated to a clone whose files are checked out."""
    if folder := _among_files(source, await _hooks_folder(source)):
        generated = folder if folder.name == _HUSKY_FOLDER else folder / _HUSKY_FOLDER
        await asyncio.to_thread(_copy_missing_files, source.checkout.root, clone, generated)


async def _hooks_folder(source: Source) -> Path:
    located = await source.checkout.git("rev-parse", "--git-path", "hooks", hooks=True)
    return Path(os.path.normpath(source.checkout.root / os.fsdecode(located).strip()))


def _among_files(source: Source, path: Path) -> Path | None:
    """The path from the top of the checkout, if it is in there and is not git's own."""
    checkout = source.checkout
    if path.is_relative_to(checkout.root) and not path.is_relative_to(checkout.common_dir):
        return path.relative_to(checkout.root)
    return None


def _copy_into_git_folder(source: Source, original: Path, git_dir: Path, name: Path) -> None:
    """Copy a hook, or a folder of them. A link to a checked-out file leads to the clone's own."""
    copy = git_dir / name
    if original.is_symlink():
        target = Path(os.path.normpath(original.parent / original.readlink()))
        if among_files := _among_files(source, target):
            copy.symlink_to(Path(*[os.pardir] * len(name.parts), among_files))
            return
    if original.is_dir():
        copy.mkdir()
        for entry in original.iterdir():
            _copy_into_git_folder(source, entry, git_dir, name / entry.name)
    elif original.is_file() and original.suffix != ".sample":
        shutil.copy(original, copy)


def _copy_missing_files(checkout: Path, clone: Path, folder: Path) -> None:
    """Copy the folder's files that the clone lacks. No link is followed: it may be an agent's."""
    for original in (checkout / folder).glob("*"):
        copy = clone / folder / original.name
        if os.path.lexists(copy):
            continue
        with suppress(OSError):
            write_beneath(clone, copy, read_beneath(checkout, original))
            with open_beneath(clone, copy) as file:
                os.fchmod(file.fileno(), original.lstat().st_mode & 0o755)
