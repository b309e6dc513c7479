"""Which commands only look, and at what. A program that is not listed is not one of them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.host.permissions.paths import real_path
from gateway.host.permissions.safe_options import GIT_COMMANDS, PROGRAMS, ParsedArguments

_READ_NO_FILE = ("echo", "true", "false", "tr", "which", "whoami", "uname")

_SED_PRINT = r"(?:\d+|\$)(?:,(?:\+?\d+|\$))?p"  # such as `1,20p`
_SED_ONLY_PRINTS = re.compile(rf"{_SED_PRINT}(?:; ?{_SED_PRINT})*")
# `tree` takes the value of -I or -L from the next word, and reads on in this one for options.
_TREE_HIDDEN_OPTION = re.compile(r"-\w*[IL]\D")

_FIND_ALONE = "-print -print0 -prune -empty -not -o -or -a -and ! ( )"
_FIND_VALUED = "-name -iname -path -ipath -regex -type -maxdepth -mindepth -size -mtime -mmin"

_GIT_LISTINGS = ("branch", "remote", "tag")  # given a name, these change something
_GIT_SHOWS_CONTENT = ("blame", "diff", "show")
_GIT_CONTENT_OPTIONS = {  # with one of these, the command shows the content of files too
    "log": {"p", "u", "U", "patch", "unified", "word-diff", "check"},
    "status": {"v"},
}
_GIT_SIGNATURE_FORMAT = re.compile(r"%[-+ ]?G")  # makes git run gpg


@dataclass(frozen=True)
class Reach:
    """What a harmless command looks at."""

    paths: tuple[Path, ...] = ()
    trees: tuple[Path, ...] = ()  # it reads every file below these


def paths_read_by(argv: Sequence[str], cwd: Path) -> Reach | None:
    """None if the command might write, run something else, or read what it does not name."""
    program, *arguments = argv
    if program in _READ_NO_FILE:
        return Reach()
    if program == "git":
        return _git(arguments, cwd)
    if program == "find":
        return _find(arguments, cwd)
    if program == "sed":
        return _sed(arguments, cwd)
    if program not in PROGRAMS:
        return None

    parsed = PROGRAMS[program].parse(arguments)
    if parsed is None:
        return None
    if program in ("grep", "rg"):
        return _search(program, parsed, cwd)
    if program == "uniq" and len(parsed.operands) > 1:  # the second is its output
        return None
    if program == "tree" and any(map(_TREE_HIDDEN_OPTION.match, arguments)):
        return None
    if program == "diff" and any(map(os.path.isdir, _paths(cwd, parsed.operands))):
        return None  # it would read the files in the folder
    return Reach(_paths(cwd, parsed.operands + parsed.doubtful_values))


def _search(program: str, parsed: ParsedArguments, cwd: Path) -> Reach:
    first_operand_is_pattern = parsed.options.isdisjoint({"e", "regexp", "files"})
    files = parsed.operands[1:] if first_operand_is_pattern else parsed.operands
    paths = _paths(cwd, files + parsed.doubtful_values)
    if program == "rg":
        reads_below = "files" not in parsed.options  # with --files it only lists names
    else:
        reads_below = "r" in parsed.options or "recursive" in parsed.options
    if not reads_below:
        return Reach(paths)
    starts = files or ["."]
    return Reach(paths, trees=_paths(cwd, starts + parsed.doubtful_values))


def _sed(arguments: list[str], cwd: Path) -> Reach | None:
    """Its language can write and run, so only printing lines by number is harmless."""
    match arguments:
        case ["-n", script, *files] if _SED_ONLY_PRINTS.fullmatch(script):
            if not any(name.startswith("-") for name in files):
                return Reach(_paths(cwd, files))
    return None


def _find(arguments: list[str], cwd: Path) -> Reach | None:
    starts = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _FIND_ALONE.split():
            continue
        if argument in _FIND_VALUED.split():
            next(remaining, None)  # its value
        elif argument.startswith("-"):
            return None
        else:
            starts.append(argument)
    return Reach(_paths(cwd, starts))


def _git(arguments: list[str], cwd: Path) -> Reach | None:
    # The guards take each of git's own options only once, which also bounds the recursion.
    match arguments:
        case ["--no-pager", *rest] if "--no-pager" not in rest:
            return _git(rest, cwd)
        case ["-C", directory, *rest] if "-C" not in rest[:2]:
            return _git(rest, cwd / directory)
        case [command, *rest] if command in GIT_COMMANDS:
            return _git_command(command, rest, cwd)
    return None


def _git_command(command: str, arguments: list[str], cwd: Path) -> Reach | None:
    parsed = GIT_COMMANDS[command].parse(arguments)
    if parsed is None:
        return None
    if command in _GIT_LISTINGS and parsed.operands and parsed.options.isdisjoint({"l", "list"}):
        return None
    if any(map(_GIT_SIGNATURE_FORMAT.search, arguments)):
        return None
    top = _work_tree(real_path(cwd))
    if top is None:
        return None

    paths = [cwd]
    content_options = parsed.options & _GIT_CONTENT_OPTIONS.get(command, set())
    shows_content = command in _GIT_SHOWS_CONTENT or bool(content_options)
    if shows_content:
        # The files may be from anywhere in the repository, which may reach above the workspace.
        paths.append(top)
    for word in parsed.operands + parsed.doubtful_values:
        _, _, after_revision = word.partition(":")  # as in `HEAD:src/a.py`
        paths += [cwd / word, cwd / after_revision]

    if command == "grep":
        return Reach(tuple(paths), trees=(top,))
    if shows_content:  # of what is in the folders that it names, tracked or not
        return Reach(tuple(paths), trees=_paths(cwd, parsed.operands))
    return Reach(tuple(paths))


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


def _paths(cwd: Path, names: Sequence[str]) -> tuple[Path, ...]:
    return tuple(cwd / name for name in names)
