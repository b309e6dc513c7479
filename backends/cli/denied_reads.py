"""The files that a repository's rules keep from being read, for a CLI that reads unasked.

Our own rules never see such a read, so the CLI's settings must deny these files.
"""

import re
from collections.abc import Sequence

from backends.cli.project import project_folders
from backends.cli.spec import LaunchContext
from backends.user_folders import home

_SPECIAL_IN_A_GLOB = re.compile(r"(?:\[.*?\]|[^\w ./@+-])+")


def denied_reads(context: LaunchContext) -> list[str]:
    """The globs that the repository's rules keep from being read. `*` is every file.

    One that starts with a slash is absolute. Any other holds in every folder.
    """
    globs = []
    for rule in context.setup.denials.rules:
        tool, _, pattern = rule.removesuffix(")").partition("(")
        if tool != "Read":
            continue
        if pattern.startswith("./"):
            pattern = f"{context.request.directory.resolve()}{pattern[1:]}"
        elif pattern.startswith("~/"):
            pattern = f"{home(context.env)}{pattern[1:]}"
        elif pattern.startswith("//"):
            pattern = pattern[1:]
        globs.append(pattern.rstrip("/") or "*")
    return globs


def denied_names(context: LaunchContext) -> list[list[str]]:
    """Each denied glob as a list of its parts, for a CLI that matches paths as they were written.

    The path to the repository is left off, since the model may write a relative path. A character
    that could have a meaning in the CLI's settings becomes `*`.
    """
    roots = [f"{folder}/" for folder in project_folders(context)]
    denied = []
    for glob in denied_reads(context):
        plain = _SPECIAL_IN_A_GLOB.sub("*", _without_root(glob, roots))
        parts = [part for part in plain.split("/") if part.strip("*")]
        denied.append(parts or ["*"])
    return denied


def _without_root(glob: str, roots: Sequence[str]) -> str:
    for root in roots:
        if glob.startswith(root):
            return glob.removeprefix(root)
    return glob
