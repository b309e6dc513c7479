"""Which commands only look, and at what. A program or an option that is not listed is not one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reach:
    """What a harmless command looks at."""

    paths: tuple[Path, ...] = ()
    trees: tuple[Path, ...] = ()  # it reads every file below these


@dataclass(frozen=True)
class _Options:
    letters: str = ""
    valued: str = ""  # letters that take a value
    long: str = ""  # a name that ends in = takes a value


_SEARCH = (
    "line-number ignore-case count files-with-matches files-without-match fixed-strings "
    "invert-match word-regexp only-matching quiet with-filename no-filename regexp= max-count= "
    "context= after-context= before-context= "
)
_PROGRAMS = {
    "basename": _Options(),
    "cat": _Options("AbEnsTv", long="number"),
    "cmp": _Options("ls"),
    "cut": _Options("s", "bcdf"),
    "diff": _Options("abBiqsuwy", "U", "brief unified"),
    "dirname": _Options(),
    "du": _Options("achkms", "d", "max-depth="),
    "file": _Options("bi", long="mime mime-type"),
    "grep": _Options(
        "acEFhHiIlLnoPqrsvwx",
        "ABCem",
        _SEARCH + "recursive extended-regexp color include= exclude= exclude-dir=",
    ),
    "head": _Options("qv0123456789", "cn", "lines= bytes="),
    "ls": _Options("1aAdFghilnprRsSt", long="all color group-directories-first"),
    "nl": _Options("", "bnsvw"),
    "pwd": _Options("LP"),
    "realpath": _Options(),
    "rg": _Options(
        "cFHiIlnNoPqsSuUvwx",
        "ABCegmMtT",
        _SEARCH + "files hidden no-ignore heading no-heading smart-case multiline json column "
        "color= glob= iglob= type= type-not= max-depth= max-columns= sort=",
    ),
    "sort": _Options("bdfghnrsuV", "kt"),
    "stat": _Options("", "c"),
    "tail": _Options("qv0123456789", "cn", "lines= bytes="),
    "tree": _Options("adfF", "LI"),
    "uniq": _Options("cdiu"),
    "wc": _Options("clLmw", long="lines words bytes"),
}
_READ_NO_FILE = ("echo", "true", "false", "tr", "which", "whoami", "uname")

_HISTORY = _Options(
    "0123456789abipsuwzMRU",
    "nGS",
    "stat shortstat numstat summary name-only name-status patch no-patch cached staged check "
    "unified color no-color word-diff no-ext-diff no-textconv no-renames find-renames quiet "
    "exit-code diff-filter= merge-base oneline graph decorate no-decorate all branches tags "
    "remotes reverse follow merges no-merges first-parent abbrev-commit pretty format date= "
    "max-count= skip= since= until= after= before= author= grep= count left-right",
)
_GIT = {
    "blame": _Options("elsw", "L", "porcelain line-porcelain"),
    "branch": _Options("arv", long="all remotes verbose list show-current no-color"),
    "describe": _Options(long="tags always long abbrev"),
    "diff": _HISTORY,
    "grep": _Options("cEFhHiIlLnoPqvw", "ABCe", _SEARCH + "cached extended-regexp"),
    "log": _HISTORY,
    "ls-files": _Options("cdmosz", long="cached deleted modified others stage exclude-standard"),
    "ls-tree": _Options("dlrt", long="name-only"),
    "merge-base": _Options(long="is-ancestor"),
    "remote": _Options("v", long="verbose"),
    "rev-list": _HISTORY,
    "rev-parse": _Options("q", long="abbrev-ref short verify show-toplevel is-inside-work-tree"),
    "show": _HISTORY,
    "status": _Options("bsuvz", long="short branch porcelain untracked-files ignored"),
    "tag": _Options("l", long="list"),
}
_GIT_LISTINGS = ("branch", "remote", "tag")  # given a name, these change something
_PATCH = {"log": {"p", "u", "U", "patch", "unified", "word-diff", "check"}, "status": {"v"}}

_FIND_ALONE = "-print -print0 -prune -empty -not -o -or -a -and ! ( )"
_FIND_VALUED = "-name -iname -path -ipath -regex -type -maxdepth -mindepth -size -mtime -mmin"


def paths_read_by(argv: Sequence[str], cwd: Path) -> Reach | None:
    """None if the command might write, run something else, or read what it does not name."""
    program, *arguments = argv
    if program in _READ_NO_FILE:
        return Reach()
    if program == "git":
        return _git(arguments, cwd)
    if program == "find":
        return _find(arguments, cwd)
    if program == "sed":  # its language can write and run, so only printing lines by number
        lines = r"(?:\d+|\$)(?:,(?:\+?\d+|\$))?p"
        match arguments:
            case ["-n", script, *files] if re.fullmatch(rf"{lines}(?:; ?{lines})*", script):
                return None if any(f.startswith("-") for f in files) else Reach(_at(cwd, files))
        return None
    if program not in _PROGRAMS or not (parsed := _parse(arguments, _PROGRAMS[program])):
        return None
    options, operands, values = parsed
    if program in ("grep", "rg"):
        files = operands if options & {"e", "regexp", "files"} else operands[1:]
        deep = "files" not in options if program == "rg" else options & {"r", "recursive"}
        return Reach(_at(cwd, files + values), _at(cwd, (files or ["."]) + values) if deep else ())
    if program == "uniq" and len(operands) > 1:  # the second is its output
        return None
    if program == "tree" and any(re.match(r"-\w*[IL]\D", word) for word in arguments):
        return None  # it takes the value from the next word, and reads on in this one for options
    if program == "diff" and any(map(os.path.isdir, _at(cwd, operands))):
        return None
    return Reach(_at(cwd, operands + values))


def _parse(arguments: list[str], known: _Options) -> tuple[set[str], list[str], list[str]] | None:
    """Options, operands, and the values that some programs would take for operands."""
    options: set[str] = set()
    operands: list[str] = []
    values: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        wants_value = False
        if argument == "--":
            operands += rest
        elif argument.startswith("--"):
            name, equals, _ = argument[2:].partition("=")
            if not {name, f"{name}="} & set(known.long.split()):
                return None
            options.add(name)
            wants_value = not equals and name not in known.long.split()
        elif argument.startswith("-") and argument != "-":
            for position, letter in enumerate(argument[1:], 2):
                options.add(letter)
                if letter in known.valued:
                    wants_value = position == len(argument)
                    break
                if letter not in known.letters:
                    return None
        else:
            operands.append(argument)
        if wants_value:
            value = next(rest, "")
            if value.startswith("--"):  # an option after all, if the program wants no value here
                return None
            # BSD's options end at an operand, and the `c` of `head -9c` takes no value.
            if operands or re.match(r"-\w*\d", argument):
                values.append(value)
    return options, operands, values


def _git(arguments: list[str], cwd: Path) -> Reach | None:
    match arguments:
        case ["--no-pager", *rest] if "--no-pager" not in rest:
            return _git(rest, cwd)
        case ["-C", directory, *rest] if "-C" not in rest[:2]:
            return _git(rest, cwd / directory)
        case [command, *rest] if command in _GIT and (parsed := _parse(rest, _GIT[command])):
            options, operands, values = parsed
        case _:
            return None
    if command in _GIT_LISTINGS and operands and not options & {"l", "list"}:
        return None
    if any(re.search(r"%[-+ ]?G", argument) for argument in rest):  # it runs gpg
        return None
    if not (top := _work_tree(Path(os.path.realpath(cwd)))):
        return None
    names = [part for word in operands + values for part in (word, word.partition(":")[2])]
    # Given two paths, `git diff` compares them whether or not they are tracked.
    compared = _at(cwd, operands) if command == "diff" and operands[1:] else ()
    # These show files from anywhere in the repository, which may reach above the workspace.
    shows = command in ("blame", "diff", "show") or options & _PATCH.get(command, set())
    paths = (cwd, top if shows else cwd, *_at(cwd, names))
    return Reach(paths, (top,) if command == "grep" else compared)


def _work_tree(cwd: Path) -> Path | None:
    """Its top, or `cwd` if there is none. None in a bare repository.

    Ordinary edits can lay one of those out, with a config that makes `git status` run a program.
    """
    for directory in (cwd, *cwd.parents):
        if os.path.lexists(directory / "HEAD"):
            return None
        if os.path.isfile(directory / ".git") or os.path.isfile(directory / ".git/HEAD"):
            return directory
    return cwd


def _find(arguments: list[str], cwd: Path) -> Reach | None:
    starts = []
    rest = iter(arguments)
    for argument in rest:
        if argument in _FIND_VALUED.split():
            next(rest, "")
        elif argument not in _FIND_ALONE.split():
            if argument.startswith("-"):
                return None
            starts.append(argument)
    return Reach(_at(cwd, starts))


def _at(cwd: Path, names: Sequence[str]) -> tuple[Path, ...]:
    return tuple(cwd / name for name in names)
