"""A session that was opened ahead of its first call."""

from __future__ import annotations

from dataclasses import dataclass, replace

from backends.cli.spec import LaunchContext


@dataclass(frozen=True)
class UnusedSession:
    id: str
    context: LaunchContext  # that it was opened with

    def fits(self, context: LaunchContext) -> bool:
        """Whether a session that was opened for this call would be just the same."""
        return _without_message(context) == _without_message(self.context)


def _without_message(context: LaunchContext) -> LaunchContext:
    """The tools are left out too: their functions are each call's own, and `door` lists them."""
    request = replace(context.request, prompt="", message=None, attachments=(), tools=())
    return replace(context, request=request)
