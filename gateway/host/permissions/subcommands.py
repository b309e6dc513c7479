"""Tells `git push` from `git stash push`, for programs whose first operand says what they do."""

from __future__ import annotations

from collections.abc import Sequence

# Only subcommands that do not hand over to another: `git subtree push` is a push.
_SUBCOMMANDS = {
    "cargo": "add build check doc install publish remove search test tree uninstall update yank",
    "docker": "build images inspect kill login logs ps pull push rm rmi search stop tag",
    "git": """
        add am apply blame branch checkout cherry-pick clean clone commit config describe diff
        fetch grep help init log ls-files merge mv pull push rebase reflog remote reset restore
        rev-list rev-parse revert rm shortlog show stash status switch tag worktree
        """,
    "go": "build clean doc get install list test vet",
    "helm": "get help history install list rollback search show status uninstall upgrade",
    "kubectl": "apply auth create delete describe drain edit explain get logs patch scale",
    "npm": "ci help info install ls publish search test uninstall unpublish update view",
    "pip": "download freeze help install list show uninstall",
    "systemctl": "cat disable enable restart show start status stop",
    "terraform": "apply destroy fmt import init output plan show validate",
}
_OPTIONS_WITHOUT_A_VALUE = ("-P", "--no-pager", "--no-optional-locks", "--bare")


def is_another_subcommand(program: str, wanted: str, arguments: Sequence[str]) -> bool:
    """Whether the arguments surely name a subcommand other than the wanted one."""
    known = _SUBCOMMANDS.get(program, "").split()
    if wanted not in known:
        return False
    may_be_a_value = False
    for argument in arguments:
        if argument == wanted:
            return False
        if argument.startswith("-"):
            may_be_a_value = "=" not in argument and argument not in _OPTIONS_WITHOUT_A_VALUE
        elif may_be_a_value:
            may_be_a_value = False
        else:
            return argument in known
    return False
