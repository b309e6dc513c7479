"""Tells our commits, which a forced push may replace, from those of others, which it must keep.

A rebase gives a commit a new id. It is then known by its author, date and subject, and since an
amended commit has the same, by the lines that it changes too.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import commits_of
from gateway.host.workspace.git.repo import Repo, as_lines

_MAX_REMEMBERED_COMMITS = 1_000
_RENAME_OR_MODE = re.compile(rb"^(?:rename to|new mode) .*", re.MULTILINE)


@dataclass(frozen=True)
class _Commit:
    id: str
    authorship: bytes  # the author's address, the date and the subject
    edits: Counter[bytes]  # the lines that it adds and removes, wherever they are

    def keeps(self, original: _Commit) -> bool:
        return self.authorship == original.authorship and self.edits >= original.edits


async def lost_commits(branch: ForgeBranch, head: str, tip: str) -> list[str]:
    """Other people's commits up to `tip` of which `head` has no copy, oldest first."""
    view = branch.checkout.view
    base_refs = branch.default.refs
    dropped = await commits_of(view, tip, without=[head, *base_refs])
    if set(dropped) <= set(branch.record.our_commits):
        return []
    rewritten = await _read(view, await commits_of(view, head, without=[tip, *base_refs]))
    lost = []
    for original in await _read(view, dropped):
        our_copy = branch.record.copies.get(original.id)
        copies = [commit for commit in rewritten if commit.id == our_copy or commit.keeps(original)]
        if copies:
            rewritten.remove(copies[0])
        elif original.id not in branch.record.our_commits:
            lost.append(original.id)
    return lost


def remember_copy(branch: ForgeBranch, original: str, copy: str) -> None:
    """Note which commit of ours is a copy of someone else's.

    A copy that had a conflict, or was squashed, cannot be recognised by its changed lines.
    """
    branch.store(replace(branch.record, copies={**branch.record.copies, original: copy}))


async def remember_rebased_commits(branch: ForgeBranch, shared: str) -> None:
    """Note our commits' new ids, after someone has rewritten the branch since `shared`.

    A commit that they have also edited no longer counts as ours.
    """
    view = branch.checkout.view
    base_refs = branch.default.refs
    replaced = await commits_of(view, shared, without=[branch.tip, *base_refs])
    ours = await _read(view, [commit for commit in replaced if commit in branch.record.our_commits])
    rewritten = await _read(view, await commits_of(view, branch.tip, without=[shared, *base_refs]))
    unedited = [new for new in rewritten if any(new.keeps(old) and old.keeps(new) for old in ours)]
    _remember(branch, [commit.id for commit in unedited])


async def remember_new_commits(branch: ForgeBranch, repo: Repo, tip: str, published: str) -> None:
    """Note the commits up to `tip` as ours, but for copies of other people's.

    Call this before `tip` is pushed. `published` is as in `Baseline`.
    """
    base_refs = branch.default.refs
    new = await commits_of(repo, tip, without=[published, *base_refs])
    if branch.tip:
        replaced = await commits_of(repo, branch.tip, without=[tip, *base_refs])
        theirs = [commit for commit in replaced if commit not in branch.record.our_commits]
        if theirs:
            new = _without_their_work(await _read(repo, theirs), await _read(repo, new))
    _remember(branch, new)


def _without_their_work(theirs: Sequence[_Commit], new: Sequence[_Commit]) -> list[str]:
    """The new commits that are no copy of one of theirs, and have none squashed into them."""
    authorships = {commit.authorship for commit in theirs}
    squashed: Counter[bytes] = Counter()
    for commit in theirs:
        squashed.update(commit.edits)
    for commit in new:
        if commit.authorship in authorships:
            squashed.subtract(commit.edits)
    return [
        commit.id
        for commit in new
        if commit.authorship not in authorships and not commit.edits & squashed
    ]


def _remember(branch: ForgeBranch, commits: Iterable[str]) -> None:
    ours = tuple(dict.fromkeys([*branch.record.our_commits, *commits]))
    branch.store(replace(branch.record, our_commits=ours[-_MAX_REMEMBERED_COMMITS:]))


async def _read(repo: Repo, ids: Sequence[str]) -> list[_Commit]:
    if not ids:
        return []
    heading = ("--always", "--format=commit %H %ae %at %s")
    patch = ("--root", "--cc", "--unified=0", "--find-renames", "--full-index")
    output = await repo.git("diff-tree", "--stdin", *heading, *patch, stdin=as_lines(ids))
    commits = []
    for entry in (b"\n" + output).split(b"\ncommit ")[1:]:
        first_line, *files = entry.split(b"\ndiff --")
        commit_id, _, authorship = first_line.strip().partition(b" ")
        edits = Counter(edit for file in files for edit in _edits_in(file))
        commits.append(_Commit(commit_id.decode(), authorship, edits))
    return commits


def _edits_in(patch_of_file: bytes) -> list[bytes]:
    header, *hunks = patch_of_file.rstrip(b"\n").split(b"\n@@")
    if not hunks:  # a binary or empty file, or only its name or mode has changed
        return [header]
    lines = [line for hunk in hunks for line in hunk.split(b"\n")[1:]]
    return [*_RENAME_OR_MODE.findall(header), *lines]
