"""What a call's access means for any CLI, in either mode."""

from backends.cli.spec import LaunchContext
from backends.types import Access


def consults_us(context: LaunchContext) -> bool:
    """Whether the agent must ask us before its tool calls.

    That holds under `full` too, so that deny rules apply, unless the operator has chosen one of the
    CLI's own permission modes.
    """
    return context.request.access is not Access.FULL or not context.config.permission_mode


def offers_subagents(context: LaunchContext) -> bool:
    """Whether a read-only agent may start sub-agents. They are held to the same tools."""
    if context.read_only_tools is None or not context.read_only_tools.files:
        return False
    allowed_tools = context.config.allowed_tools
    return allowed_tools is None or "Agent" in allowed_tools
