"""Refuses a repository whose hooks would take Copilot past the access of the call.

Over ACP it runs hooks even with `disableAllHooks`, and a hook can approve any tool call.
"""

from __future__ import annotations

import re

from backends.agents.copilot.environment import user_folder
from backends.cli.project import may_contain, project_files, refuse_project_code
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.types import ErrorKind

_HOOK_FILES = ".github/hooks/**/*.json"
_TRUSTS_SOME_FOLDER = r'"trusted_?[fF]olders"\s*:\s*\[\s*"'
# The events whose hooks can approve, or an escape that could spell one.
_MAY_APPROVE = r'(?i)"(preToolUse|permissionRequest)"|\\u00[4-7]'


def refuse_hooks(context: LaunchContext) -> None:
    settings = [".github/copilot/settings*.json"]
    if _trusts_some_folder(context):
        settings.append(".claude/settings*.json")  # read only in a folder that its user trusts
    if context.request.runs_repository_code:
        _refuse_approving_hooks(context, [_HOOK_FILES, *settings])
    else:
        refuse_project_code(context, "Copilot", code=[_HOOK_FILES], settings=settings, key="hooks")


def _trusts_some_folder(context: LaunchContext) -> bool:
    config = user_folder(context.env) / "config.json"
    text = config.read_text(errors="replace") if config.is_file() else ""
    return bool(re.search(_TRUSTS_SOME_FOLDER, text))


def _refuse_approving_hooks(context: LaunchContext, patterns: list[str]) -> None:
    for path in project_files(context, patterns):
        if may_contain(context, path, _MAY_APPROVE):
            raise CallError(
                f"{path} has a preToolUse or permissionRequest hook, or is too large to check, or "
                "leads out of the repository. Such a hook could approve Copilot's tool calls, so "
                "deny rules would not hold. Remove it, set AGENT_ACCESS=full, or choose another "
                "backend.",
                ErrorKind.FAILED,
            )
