"""The card for a push, and the push's entry in the audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from backends.types import ToolKind, ToolState, ToolStatus
from gateway.forge.interface import PullState
from gateway.host.jobs.publishing.branch import ForgeBranch
from gateway.host.jobs.publishing.planning.plan import Plan
from gateway.host.permissions.gate import decided, withdrawn
from gateway.host.workspace.push_record import Push
from gateway.model.own_tools import PUSH_ID, PUSH_TOOL
from gateway.model.publishing import PublishRequest
from gateway.model.runner import ToolRecord
from gateway.text import short_commit

_FORCED = (
    "**This is a forced push,** since the agent has rewritten commits that were pushed. "
    "What others committed is kept."
)
_COVERED = "covered"  # stands where the audit has the name of who decided


class Approval:
    """People approve a push as they do a tool call. Call `close`, however the push ends."""

    def __init__(self, branch: ForgeBranch) -> None:
        self._branch = branch
        self._progress = branch.context.progress
        self._cards = 0
        self._record: ToolRecord | None = None  # of the latest card
        self._approved = ""  # a fingerprint

    def covers(self, plan: Plan) -> bool:
        """Whether a person has allowed this very plan in this run."""
        return plan.fingerprint() == self._approved

    async def ask(self, plan: Plan, reasons: Sequence[str]) -> bool:
        """`reasons` say why a fix needs a card of its own."""
        remarks = [*reasons, *_remarks_on(self._branch, plan)]
        if self._record:
            remarks.insert(0, "The branch changed after the last approval, and so has this push.")
        elif self._was_allowed_in_earlier_run():
            remarks.insert(0, "A restart came after the last approval, and nothing was pushed.")
        self.close()
        self._cards += 1
        request = await self._request(plan, remarks)
        tool_call = self._as_tool_call(request)
        self._progress.record(ToolRecord(tool_call, "waiting"))
        self._record = withdrawn(tool_call)  # unless a decision comes
        directory = str(self._branch.context.workspace.directory)
        decision = await self._progress.ask(
            tool_call, directory, plan.fingerprint(), publish=request
        )
        self._record = decided(tool_call, decision)
        if decision.allowed:
            self._approved = plan.fingerprint()
            self._progress.record(self._record)
            await self._progress.flush()
        return decision.allowed

    def close(self) -> None:
        """Record the latest card with who decided it, and whether the push was made."""
        if record := self._record:
            status = ToolStatus.DONE if self._branch.pushed_by_this_turn else ToolStatus.FAILED
            self._progress.record(replace(record, call=replace(record.call, status=status)))

    def _was_allowed_in_earlier_run(self) -> bool:
        earlier = self._branch.context.spec.interrupted or ()
        return any(
            record.call.name == PUSH_TOOL and record.verdict == "allowed" for record in earlier
        )

    async def _request(self, plan: Plan, remarks: Sequence[str]) -> PublishRequest:
        branch = self._branch
        known = branch.context.spec.publishing.pull_request if plan.is_update else None
        return PublishRequest(
            title=plan.proposal.title,
            description=plan.proposal.description,
            branch=plan.name,
            base=plan.base,
            remote=await branch.remote.address(),
            pull_request=branch.pull_request.link if branch.pull_request else known,
            check=plan.check.text,
            diffstat=plan.diffstat,
            remarks=tuple(remarks),
            covered_fixes=plan.covered_fixes,
        )

    def _as_tool_call(self, request: PublishRequest) -> ToolState:
        action = "update its" if request.pull_request else "open a"
        headline = (
            f'Commit "{request.title}", push {request.branch} to {self._branch.remote.name} '
            f"and {action} pull request."
        )
        lines = [headline, *request.remarks, request.check, request.diffstat]
        detail = "\n".join(filter(None, lines)).replace("```\n", "").replace("```", "").rstrip()
        tool_call_id = PUSH_ID if self._cards == 1 else f"{PUSH_ID}-{self._cards}"
        return ToolState(id=tool_call_id, name=PUSH_TOOL, kind=ToolKind.OTHER, detail=detail)


def record_covered_push(branch: ForgeBranch, push: Push) -> None:
    """Record a push that needed no card.

    Call this only after the push, so that a kill cannot leave a record of one that is under way.
    """
    tool_call = ToolState(
        id=f"{PUSH_ID}-{_COVERED}",
        name=PUSH_TOOL,
        kind=ToolKind.OTHER,
        status=ToolStatus.DONE,
        detail=f"Push {short_commit(push.commit)} to {push.branch}, as an earlier card allowed.",
    )
    earlier_runs = branch.context.spec.interrupted or ()
    if not any(record.call.id == tool_call.id for record in earlier_runs):
        branch.context.progress.record(ToolRecord(tool_call, "allowed", _COVERED))


def _remarks_on(branch: ForgeBranch, plan: Plan) -> list[str]:
    """What an approver should know besides the changes."""
    remarks = [_FORCED] if plan.is_forced else []
    if branch.ended:
        is_merged = branch.ended.state is PullState.MERGED
        holds = "only the newer work" if is_merged else "all the work"
        remarks.append(f"{branch.how_it_ended}, so this is a new one, with {holds}.")
    elif branch.name and branch.record.shared and not branch.tip:
        remarks.append(f"`{branch.name}` is no longer on the remote, so this makes it again.")
    return [*remarks, *dict.fromkeys(branch.remarks), *plan.holdback.remarks]
