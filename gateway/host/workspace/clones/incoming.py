"""Brings new commits into a clone. It has the mirror's objects already, so only refs move."""

from __future__ import annotations

from dataclasses import replace

from backends.beneath import write_beneath
from gateway.host.errors import HostError
from gateway.host.workspace.clones.clone import Clone
from gateway.host.workspace.clones.git_folder import origin_settings
from gateway.host.workspace.clones.plumbing import FETCH
from gateway.host.workspace.git.repo import as_lines
from gateway.host.workspace.records import CloneRecord, write_clone_record
from gateway.host.workspace.reporter import Reporter


async def bring_in_commits(clone: Clone, given: CloneRecord, reporter: Reporter) -> None:
    """Update the clone's refs from the mirror. `given` says what the clone got last time.

    If nothing is new, this starts no program. A failure is only a notice.
    """
    snapshot = clone.snapshot
    if snapshot.fetch_failed and not given.fetch_failed:
        reporter.notice(f"`git fetch {snapshot.remote}` failed, so this clone may be out of date.")
    record = replace(given, fetch_failed=snapshot.fetch_failed)
    wanted = replace(
        record, url=snapshot.url, refs=snapshot.refs, local_commit=snapshot.local_commit
    )
    if wanted != record:
        try:
            await _update(clone, given)
            record = wanted
        except HostError as error:
            reporter.notice(f"New commits could not be brought into the clone. {error}")
    if record != given:
        write_clone_record(clone.host_files, record)


async def _update(clone: Clone, given: CloneRecord) -> None:
    snapshot = clone.snapshot
    await clone.mirror.pin(clone.path.name, snapshot.tips - set(given.refs.values()))
    if shallow := clone.mirror.shallow_commits():
        write_beneath(clone.path, clone.repo.git_dir / "shallow", shallow)
        write_beneath(clone.view.git_dir, clone.view.git_dir / "shallow", shallow)
    if snapshot.url != given.url:
        for key, value in origin_settings(snapshot):
            await clone.repo.git("config", "--replace-all", "--", key, value)

    # Deletions go first and apart, since the branch `a` may have given way to `a/b`.
    deletions = [f"delete {ref}" for ref in given.refs if ref not in snapshot.refs]
    updates = [f"update {ref} {new}" for ref, new in snapshot.refs.items() - given.refs.items()]
    for commands in filter(None, (deletions, updates)):
        await clone.repo.git("update-ref", "--no-deref", "--stdin", stdin=as_lines(commands))

    if snapshot.default_name and snapshot.local_commit != given.local_commit:
        # Git declines if the agent has committed on that branch, or has it checked out.
        refspec = f"{snapshot.default.refs[0]}:refs/heads/{snapshot.default_name}"
        await clone.repo.run(*FETCH, "--no-tags", ".", refspec)
