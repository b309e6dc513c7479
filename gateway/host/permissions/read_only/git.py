"""The commands of git that only look, and the options with which they do."""

from __future__ import annotations

import os
import re
from pathlib import Path

from gateway.host.permissions.paths import real_path
from gateway.host.permissions.read_only.files import SEARCH_OPTIONS
from gateway.host.permissions.read_only.options import ParsedArguments, SafeOptions
from gateway.host.permissions.read_only.paths_read import PathsRead, paths_in

_HISTORY = SafeOptions(
    "0123456789abgiprsuwzCEFMRUW",
    "nGLS",
    "stat shortstat numstat dirstat compact-summary summary name-only name-status raw patch "
    "no-patch cached staged check unified color no-color word-diff color-words no-ext-diff "
    "no-textconv no-renames find-renames no-prefix relative minimal patience histogram "
    "function-context ignore-all-space ignore-space-change ignore-blank-lines quiet exit-code "
    "diff-filter= merge-base oneline graph decorate no-decorate all branches tags remotes reverse "
    "follow merges no-merges first-parent parents topo-order date-order ancestry-path "
    "full-history cherry-pick left-right abbrev abbrev-commit no-abbrev no-commit-id root pretty "
    "format date= max-count= skip= since= until= after= before= author= committer= grep= "
    "all-match invert-grep regexp-ignore-case count",
)
_REFERENCE_FILTERS = "contains no-contains merged no-merged points-at list"
_COMMANDS = {
    "blame": SafeOptions("CelMnsw", "L", "porcelain line-porcelain date="),
    "branch": SafeOptions(
        "alrv", long=f"{_REFERENCE_FILTERS} all remotes verbose show-current no-color sort= format="
    ),
    "cat-file": SafeOptions("epst"),
    "check-ignore": SafeOptions("nqv", long="verbose no-index"),
    "cherry": SafeOptions("v"),
    "count-objects": SafeOptions("Hv"),
    "describe": SafeOptions(long="all tags always long abbrev dirty contains exact-match match="),
    "diff": _HISTORY,
    "diff-tree": _HISTORY,
    "for-each-ref": SafeOptions(long=f"{_REFERENCE_FILTERS} sort= format= count="),
    "grep": SafeOptions("cEFhHiIlLnopPqvwW", "ABCe", SEARCH_OPTIONS + "cached extended-regexp"),
    "log": _HISTORY,
    "ls-files": SafeOptions(
        "cdimostuz",
        long="cached deleted modified others ignored unmerged stage directory eol full-name "
        "exclude-standard error-unmatch",
    ),
    "ls-tree": SafeOptions("dlrt", long="name-only long full-tree"),
    "merge-base": SafeOptions("a", long="all is-ancestor fork-point"),
    "name-rev": SafeOptions(long="name-only tags"),
    "reflog": _HISTORY,
    "reflog show": _HISTORY,
    "remote": SafeOptions("v", long="verbose"),
    "remote get-url": SafeOptions(long="all push"),
    "rev-list": _HISTORY,
    "rev-parse": SafeOptions(
        "q",
        long="abbrev-ref short verify quiet symbolic-full-name show-toplevel show-prefix "
        "show-cdup git-dir git-common-dir is-inside-work-tree is-shallow-repository",
    ),
    "shortlog": SafeOptions("ens", long="summary numbered email all no-merges since= until="),
    "show": _HISTORY,
    "show-ref": SafeOptions("dqs", long="head heads branches tags verify quiet hash"),
    "stash list": _HISTORY,
    "stash show": _HISTORY,
    "status": SafeOptions(
        "alnobsuvz",  # the first four spell -uall and -uno
        long="short long branch porcelain untracked-files ignored show-stash",
    ),
    "submodule status": SafeOptions(long="recursive cached"),
    "symbolic-ref": SafeOptions("q", long="short quiet"),
    "tag": SafeOptions("0123456789ln", long=f"{_REFERENCE_FILTERS} sort= format="),
    "worktree list": SafeOptions("v", long="porcelain"),
}
_MAX_OPERANDS = {"reflog": 0, "remote": 0, "symbolic-ref": 1}  # with more, they change something
_LISTINGS = ("branch", "tag")  # given a name and no filter, these create it
_SHOWS_CONTENT = ("blame", "cat-file", "diff", "show", "stash show")
_CONTENT_OPTIONS = "p u U L W patch unified word-diff color-words check function-context"
_SIGNATURE_IN_FORMAT = re.compile(r"%[-+ ]?G")
# The user's own settings may hold a credential, so only these may be read from them.
_PLAIN_SETTING = re.compile(r"(?:user|core|branch|init|pull|push)\.[\w./-]+|remote\.[\w-]+\.url")


def read_by_git(arguments: list[str], cwd: Path) -> PathsRead | None:
    # The guards take each of git's own options only once, which also bounds the recursion.
    match arguments:
        case ["--no-pager", *rest] if "--no-pager" not in rest:
            return read_by_git(rest, cwd)
        case ["-C", directory, *rest] if "-C" not in rest[:2]:
            return read_by_git(rest, cwd / directory)
        case ["config", name] | ["config", "--get", name] if _PLAIN_SETTING.fullmatch(name):
            return PathsRead((cwd,))
        case [command, action, *rest] if f"{command} {action}" in _COMMANDS:
            return _read_by_command(f"{command} {action}", rest, cwd)
        case [command, *rest] if command in _COMMANDS:
            return _read_by_command(command, rest, cwd)
    return None


def _read_by_command(command: str, arguments: list[str], cwd: Path) -> PathsRead | None:
    parsed = _COMMANDS[command].parse(arguments)
    if parsed is None or _changes_something(command, parsed):
        return None
    if _may_run_gpg(command, arguments):
        return None
    top = _work_tree(real_path(cwd))
    if top is None:
        return None

    names = parsed.operands + parsed.doubtful_values
    if "L" in parsed.options and command != "blame":  # as in `-L 1,5:a.py`
        names += parsed.values
    paths = [cwd]
    for word in names:  # a path may follow a colon, as in `HEAD:src/a.py`
        paths += [cwd / word, cwd / word.partition(":")[2], cwd / word.rpartition(":")[2]]

    if command == "grep":
        return PathsRead(tuple(paths), trees=(top,))
    if not _shows_content(command, parsed):
        return PathsRead(tuple(paths))
    # The files may be from anywhere in the repository, which may reach above the workspace. Given
    # two folders, `git diff` compares them whether or not they are tracked.
    return PathsRead((*paths, top), trees=paths_in(cwd, parsed.operands))


def _changes_something(command: str, parsed: ParsedArguments) -> bool:
    if command in _LISTINGS:
        is_filtered = not parsed.options.isdisjoint({"l", *_REFERENCE_FILTERS.split()})
        return bool(parsed.operands) and not is_filtered
    return command in _MAX_OPERANDS and len(parsed.operands) > _MAX_OPERANDS[command]


def _may_run_gpg(command: str, arguments: list[str]) -> bool:
    if command in (*_LISTINGS, "for-each-ref"):
        return any("signature" in word for word in arguments)
    return any(map(_SIGNATURE_IN_FORMAT.search, arguments))


def _shows_content(command: str, parsed: ParsedArguments) -> bool:
    if command == "status":
        return "v" in parsed.options
    if command in _SHOWS_CONTENT:
        return True
    has_content_option = not parsed.options.isdisjoint(_CONTENT_OPTIONS.split())
    return _COMMANDS[command] is _HISTORY and has_content_option


def _work_tree(cwd: Path) -> Path | None:
    """The top of the work tree, or `cwd` if there is none. None in a bare repository.

    Ordinary edits can lay one of those out, with a config that makes `git status` run a program.
    """
    for directory in (cwd, *cwd.parents):
        if os.path.lexists(directory / "HEAD"):
            return None
        if os.path.isfile(directory / ".git") or os.path.isfile(directory / ".git/HEAD"):
            return directory
    return cwd
