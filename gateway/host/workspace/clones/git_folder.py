"""A clone's `.git`: building one before any agent can reach it, and reading one afterwards."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from gateway.host.workspace.clones.hooks import copy_hooks
from gateway.host.workspace.clones.mirror import Mirror, Snapshot
from gateway.host.workspace.clones.plumbing import (
    TRACKING,
    HostRepo,
    alternates_file,
    alternates_line,
)
from gateway.host.workspace.clones.source import Source
from gateway.host.workspace.git.config import Setting
from gateway.host.workspace.git.repo import FALLBACK_IDENTITY, OBJECT_ID, as_lines, read_short_file

# An agent installs afresh in each clone, also in a repository that does not ignore these.
_INSTALLED_FOLDERS = (b".venv/", b"node_modules/", b"__pycache__/")


async def build_git_folder(
    draft: HostRepo, source: Source, mirror: Mirror, snapshot: Snapshot
) -> None:
    """Give the draft its settings, hooks and refs: all but the conversation's own branch."""
    await draft.create(snapshot.object_format, borrows_from=mirror.folder)
    await draft.configure(_settings(source, snapshot))
    await copy_excludes(source, draft.git_dir)
    await copy_hooks(source, draft)
    if shallow := mirror.shallow_commits():
        (draft.git_dir / "shallow").write_bytes(shallow)

    refs = dict(snapshot.refs)
    if name := snapshot.default_name:
        refs[f"refs/heads/{name}"] = snapshot.default.refs[0]
    # One file, where `update-ref` would write one for each of thousands of tags.
    packed = as_lines(f"{commit} {ref}" for ref, commit in refs.items())
    (draft.git_dir / "packed-refs").write_bytes(packed)
    if f"{TRACKING}{name}" in refs:
        await draft.git("symbolic-ref", f"{TRACKING}HEAD", f"{TRACKING}{name}")


def _settings(source: Source, snapshot: Snapshot) -> list[Setting]:
    settings = [("core.bare", "false"), *source.file_content_settings]
    settings += [(key, source.setting(key) or value) for key, value in FALLBACK_IDENTITY.items()]
    settings += [("commit.gpgSign", "false"), ("tag.gpgSign", "false")]  # no key is inside
    return settings + origin_settings(snapshot)


def origin_settings(snapshot: Snapshot) -> list[Setting]:
    if not snapshot.url:
        return []
    return [
        ("remote.origin.url", snapshot.url),
        ("remote.origin.fetch", f"+refs/heads/*:{TRACKING}*"),
    ]


async def copy_excludes(source: Source, git_dir: Path) -> None:
    def copy(lists: list[Path]) -> None:
        (git_dir / "info").mkdir(exist_ok=True)
        texts = [path.read_bytes() for path in lists if path.is_file()]
        (git_dir / "info/exclude").write_bytes(b"\n".join([*_INSTALLED_FOLDERS, *texts, b""]))

    await asyncio.to_thread(copy, await source.exclude_files())


def is_intact(clone: Path, mirror: Path) -> bool:
    """Whether the clone still seems to have the `.git` that we gave it. This starts no program."""
    git_dir = clone / ".git"
    alternates = read_short_file(clone, alternates_file(git_dir))
    head = read_short_file(clone, git_dir / "HEAD")
    return (
        os.fsdecode(alternates_line(mirror)).strip() in alternates.split("\n")
        and bool(head.startswith("ref: refs/") or OBJECT_ID.fullmatch(head))
        and os.path.lexists(git_dir / "refs")
    )


def head_at_a_glance(clone: Path) -> str:
    """HEAD's commit, without starting git. Empty if its branch has no file of its own."""
    head = read_short_file(clone, clone / ".git/HEAD")
    if head.startswith("ref: refs/"):
        head = read_short_file(clone, clone / ".git" / head.removeprefix("ref: "))
    return head if OBJECT_ID.fullmatch(head) else ""
