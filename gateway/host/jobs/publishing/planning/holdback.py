"""What is kept out of a push, above all by the file contract.

A turn's own check does not see everything: a turn can be cut short, a background process can
write after it, and a revert leaves the agent's commits as they were.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.history import independent
from gateway.host.jobs.publishing.planning.own_work import OwnWork
from gateway.host.workspace.changes.diffstat import list_paths
from gateway.host.workspace.filling.submodules import unmoved_submodules
from gateway.text import short_commit


@dataclass(frozen=True)
class Holdback:
    paths: tuple[str, ...] = ()  # they stay in the checkout, uncommitted
    squash_onto: tuple[str, ...] = ()  # if set, the parents of one commit that replaces ours
    remarks: tuple[str, ...] = ()  # sentences that explain the two fields above


async def hold_back(branch: ForgeBranch, work: OwnWork, by_products: Collection[str]) -> Holdback:
    workspace = branch.context.workspace
    contract = workspace.contract
    uncommitted = {change.path for change in work.uncommitted}
    ours = uncommitted | {change.path for change in work.changes}
    # Earlier turns may have had another scope, so only the operator's globs apply to all changes.
    operators_contract = replace(contract, scope=())
    breaches = {path for path in ours if operators_contract.objection(path)}
    breaches.update(ours.intersection(await workspace.unchecked_breaches()))
    of_check = uncommitted.intersection(by_products)
    stale = uncommitted.intersection(branch.record.stale_submodules)
    stale |= unmoved_submodules(workspace.root, work.uncommitted)
    reasons = {
        "under the file contract": breaches,
        "since the check made them": of_check,
        "since a merge has moved these submodules on": stale,
    }
    remarks = [
        f"Left out {reason}: {list_paths(sorted(paths))}."
        for reason, paths in reasons.items()
        if paths
    ]
    paths = tuple(sorted(breaches | of_check | stale))
    if not any(path in breaches or contract.objection(path) for path in work.touched):
        return Holdback(paths, remarks=tuple(remarks))

    # Building on what the remote has keeps others' commits, and makes the push a fast-forward.
    baseline = work.baseline
    onto = await independent(branch.checkout.view, baseline.published, baseline.fork_point)
    remarks.append(
        f"The unpushed commits up to `{short_commit(work.head)}` touch files outside the "
        "contract, so one commit replaces them."
    )
    return Holdback(paths, onto, tuple(remarks))
