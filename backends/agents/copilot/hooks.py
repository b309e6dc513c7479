"""Refuses a repository whose hooks would take Copilot past the access of the call.

Over ACP it runs hooks even with `disableAllHooks`, and a hook can approve any tool call.
"""

from __future__ import annotations

from backends.agents.copilot.environment import user_folder
from backends.cli.project import folders, refuse_project_code, says
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.types import ErrorKind

_HOOK_FILES = ".github/hooks/**/*.json"
_TRUSTS_SOME_FOLDER = r'"trusted_?[fF]olders"\s*:\s*\[\s*"'
# The events whose hooks can approve, or an escape that could spell one.
_MAY_APPROVE = r'(?i)"(preToolUse|permissionRequest)"|\\u00[4-7]'


def refuse_hooks(context: LaunchContext) -> None:
    settings = [".github/copilot/settings*.json"]
    if says(user_folder(context.env) / "config.json", _TRUSTS_SOME_FOLDER):
        settings.append(".claude/settings*.json")  # read only in a folder that its user trusts
    if context.request.runs_repository_code:
        _refuse_approving_hooks(context, [_HOOK_FILES, *settings])
    else:
        refuse_project_code(context, "Copilot", code=[_HOOK_FILES], settings=settings, key="hooks")


def _refuse_approving_hooks(context: LaunchContext, patterns: list[str]) -> None:
    for folder in folders(context):
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            if says(path, _MAY_APPROVE):
                raise CallError(
                    f"A preToolUse or permissionRequest hook in {path} could approve Copilot's "
                    "tool calls, so deny rules would not hold. Remove it, set AGENT_ACCESS=full, "
                    "or choose another backend.",
                    ErrorKind.FAILED,
                )
