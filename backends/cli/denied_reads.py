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
    """For an agent that matches paths as the model wrote them: each glob's parts, in order.

    They leave out the way to the repository, since a path may be written from inside it.
    Whatever could mean something in an agent's own settings becomes `*`.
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
