"""Mends a worktree that an agent has used already, so nothing here overwrites its work."""

from __future__ import annotations

import asyncio
import os
import re
from collections import Counter
from collections.abc import Sequence

from backends.beneath import read_beneath
from gateway.host.workspace.changes.undo_log import UndoLog
from gateway.host.workspace.filling.first_checkout import SKIP_LARGE_FILES
from gateway.host.workspace.git.repo import Repo, nul_terminated
from gateway.host.workspace.reporter import Reporter

_INDEX_ENTRY = re.compile(rb"([^\0]+)\0  ctime: (\d+):.*\n(?:  .*\n){4}")
_MAX_CANDIDATES = "--max-count=300"
_MAX_COMPARED_FILES = 200
_LOST_MODULE = "^gitdir: .*/worktrees/[^/]*/modules/"


async def write_missing_files(repo: Repo, undo_log: UndoLog, reporter: Reporter) -> None:
    """Finish a checkout that a full disk cut short, though git went on to write its index.

    The index has no time for a file that git failed to write. Nor has it after `git reset`, so
    the undo log must agree that the file is not as it is because of a turn.
    """
    listing = await repo.git("ls-files", "--modified", "--debug", "-z")
    entries = _INDEX_ENTRY.findall(listing)
    suspects = [os.fsdecode(path) for path, changed_at in entries if changed_at == b"0"]
    suspects = await asyncio.to_thread(_not_changed_by_turns, suspects, undo_log)
    unwritten = []
    compared = 0
    for path in suspects:
        file = repo.root / path
        if not os.path.lexists(file) or not file.lstat().st_size:
            unwritten.append(path)
        elif compared < _MAX_COMPARED_FILES:
            compared += 1
            if await _is_cut_short(repo, path):
                unwritten.append(path)
    if not unwritten:
        return
    write = ("checkout-index", "--force", "--index", "-z", "--stdin")
    await repo.git(
        *write, writable=repo.history_paths, env=SKIP_LARGE_FILES, stdin=nul_terminated(unwritten)
    )
    reporter.notice(
        "This worktree had never been written in full, perhaps because the disk was full. "
        f"The missing files are there now ({len(unwritten):,})."
    )


def _not_changed_by_turns(paths: list[str], undo_log: UndoLog) -> list[str]:
    """Of these paths, which differ from HEAD, those that did so before each turn and after it."""
    remaining = set(paths)
    for turn in undo_log.turns():
        remaining &= turn.start.files.keys()
        remaining -= {change.path for change in (*turn.carried, *(turn.changes or ()))}
    return sorted(remaining)


async def _is_cut_short(repo: Repo, path: str) -> bool:
    try:
        written = read_beneath(repo.root, repo.root / path)
    except OSError:
        return False
    whole = await repo.run("cat-file", "blob", f":0:{path}")
    return len(written) < len(whole.stdout) and whole.stdout.startswith(written)


async def return_to_nearest_commit(repo: Repo, known: Sequence[str], tips: Sequence[str]) -> None:
    """Put the branch on the commit that the files are most like, and leave them as they are.

    From any newer one, it would look as if they took back what others have done since. So among
    equals one that it is `known` to have been at wins, and then the oldest in the `tips`' history.
    """
    # These submodules kept their history in the lost registration, and would fail any command.
    pointers = ["find", ".", "-mindepth", "2", "-name", ".git", "-type", "f"]
    if_lost = ["-exec", "grep", "-q", _LOST_MODULE, "{}", ";"]
    await repo.commands.run([*pointers, *if_lost, "-delete"], repo.root)

    writable = repo.history_paths
    await repo.git("read-tree", "HEAD", writable=writable)
    await repo.git("add", "--all", "--ignore-errors", writable=writable)
    files = (await repo.git("write-tree", writable=writable)).decode().strip()

    candidates = [commit for commit in known if await repo.commit_of(f"{commit}^{{commit}}")]
    for tip in tips:
        history = await repo.query("rev-list", "--first-parent", "--reverse", _MAX_CANDIDATES, tip)
        candidates += history.split()
    trees = (await repo.query("rev-parse", *(f"{each}^{{tree}}" for each in candidates))).split()
    differences = await _count_differences(repo, set(trees), files)
    nearest, _ = min(zip(candidates, trees, strict=True), key=lambda pair: differences[pair[1]])
    await repo.git("reset", "--quiet", nearest, "--", writable=writable)


async def _count_differences(repo: Repo, trees: set[str], files: str) -> Counter[str]:
    """For each of the `trees`, in how many files it differs from the tree `files`."""
    pairs = "".join(f"{tree} {files}\n" for tree in trees)
    listing = await repo.git("diff-tree", "-r", "--no-renames", "--stdin", stdin=pairs.encode())
    counts: Counter[str] = Counter()
    # Git repeats each pair, and follows it with a line that starts with a colon for each file.
    for part in re.split(rb"\n(?!:)", listing.strip()):
        counts[part.partition(b" ")[0].decode()] = part.count(b"\n")
    return counts
