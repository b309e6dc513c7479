"""The states of tool calls that every CLI's module builds in the same way."""

from dataclasses import replace

from backends.types import ToolKind, ToolState, ToolStatus

UNNAMED_TASK = "a task"  # shown for a sub-agent whose task we do not know


def subagent_state(
    tool_call_id: str, task: str | None, status: ToolStatus = ToolStatus.RUNNING
) -> ToolState:
    """The tool call that starts a sub-agent.

    It counts as having no effect, since each of the sub-agent's own tool calls is judged.
    """
    return ToolState(
        id=tool_call_id,
        name="Agent",
        kind=ToolKind.THINK,
        status=status,
        detail=task or UNNAMED_TASK,
        starts_subagent=True,
    )


def status_update(tool_call_id: str, status: ToolStatus) -> ToolState:
    """For a record that gives only a tool call's new status. `updated_state` fills in the rest."""
    return ToolState(id=tool_call_id, name="", status=status)


def updated_state(earlier: ToolState | None, update: ToolState) -> ToolState:
    """A tool call's new state. A `status_update`, which has no name, changes only the status."""
    if earlier and not update.name:
        return replace(earlier, status=update.status)
    return update
