"""Programs that list, show, compare or search the files that they are given."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from gateway.host.permissions.read_only.options import ParsedArguments, SafeOptions
from gateway.host.permissions.read_only.paths_read import PathsRead, paths_in

SEARCH_OPTIONS = (
    "line-number ignore-case count files-with-matches files-without-match fixed-strings "
    "invert-match word-regexp line-regexp only-matching quiet with-filename no-filename text "
    "null no-messages regexp= max-count= context= after-context= before-context= "
)
_GREP = SafeOptions(
    "0123456789abcEFGhHiIlLnoPqrRsvwxzZ",
    "ABCem",
    SEARCH_OPTIONS + "recursive extended-regexp perl-regexp color colour line-buffered "
    "binary-files= include= exclude= exclude-dir=",
)
_HEAD_OR_TAIL = SafeOptions("qv0123456789", "cn", "quiet lines= bytes=")
_CHECKSUM = SafeOptions("b")
_PROGRAMS = {
    "basename": SafeOptions("a", "s"),
    "cat": SafeOptions("AbeEnstTv", long="number show-all"),
    "cksum": SafeOptions(),
    "cmp": SafeOptions("bls", long="silent"),
    "column": SafeOptions("tx", "cs"),
    "comm": SafeOptions("123"),
    "cut": SafeOptions("s", "bcdf", "complement delimiter= fields= characters="),
    "df": SafeOptions("hHikPT"),
    "diff": SafeOptions(
        "abBciNpqrsuwy",
        "UWx",
        "brief unified recursive color side-by-side suppress-common-lines ignore-all-space "
        "strip-trailing-cr exclude=",
    ),
    "dirname": SafeOptions(),
    "du": SafeOptions("abchkmsx", "d", "apparent-size summarize max-depth= exclude="),
    "egrep": _GREP,
    "expand": SafeOptions("", "t"),
    "fd": SafeOptions("aFgHiIpsu", "deEt", "hidden no-ignore glob type= extension= max-depth="),
    "fgrep": _GREP,
    "file": SafeOptions("bi", long="brief mime mime-type mime-encoding"),
    "fold": SafeOptions("s", "w"),
    "grep": _GREP,
    "head": _HEAD_OR_TAIL,
    "hexdump": SafeOptions("bcCdvx", "ns"),
    "ls": SafeOptions(
        "1aAcCdFgGhiklmnopQrRsStuUvxX",
        long="all almost-all color group-directories-first human-readable full-time recursive "
        "reverse sort= time-style= ignore=",
    ),
    "md5sum": _CHECKSUM,
    "nl": SafeOptions("", "bnsvw"),
    "od": SafeOptions("abcdvx", "AjNt"),
    "paste": SafeOptions("s", "d"),
    "readlink": SafeOptions("efmn"),
    "realpath": SafeOptions("ems"),
    "rev": SafeOptions(),
    "rg": SafeOptions(
        "0abcFHiIlnNopPqsSuUvwx",
        "ABCdegmMrtT",
        SEARCH_OPTIONS + "files hidden no-ignore no-ignore-vcs heading no-heading smart-case "
        "case-sensitive multiline multiline-dotall json column no-line-number count-matches "
        "pcre2 pretty stats trim type-list vimgrep color= glob= iglob= type= type-not= "
        "max-depth= max-columns= max-filesize= replace= sort= sortr=",
    ),
    "sha1sum": _CHECKSUM,
    "sha256sum": _CHECKSUM,
    "sha512sum": _CHECKSUM,
    "shasum": SafeOptions("b", "a"),
    "sort": SafeOptions(
        "bcdfghMnrsuVz",
        "kt",
        "reverse unique numeric-sort human-numeric-sort version-sort key= field-separator=",
    ),
    "stat": SafeOptions("t", "c", "format= printf="),
    "strings": SafeOptions("a", "n"),
    "tac": SafeOptions(),
    "tail": _HEAD_OR_TAIL,
    "tree": SafeOptions("aCdDfFhinps", "LIP", "dirsfirst noreport gitignore prune du charset="),
    "uniq": SafeOptions("cdDiu", "fsw", "count"),
    "wc": SafeOptions("clLmw", long="lines words bytes chars"),
    "xxd": SafeOptions("", "cgls"),  # not -p, since it reads -ps as one option
    "zcat": SafeOptions(),
}
_SECOND_OPERAND_IS_OUTPUT = ("uniq", "xxd")
# `tree` takes the value of -I, -L or -P from the next word, and reads on in this one for options.
_TREE_HIDDEN_OPTION = re.compile(r"-\w*[ILP]\D")
_TESTS_OF_A_FILE = re.compile(r"-[defhLrswx]")  # others, such as -v, can run code
_TAR_LISTS = re.compile(r"-?[vzjJ]*t[vzjJ]*f")


def read_by_file_tool(program: str, arguments: list[str], cwd: Path) -> PathsRead | None:
    match [program, *arguments]:
        case ["test", "!", test, name] | ["test", test, name] if _TESTS_OF_A_FILE.fullmatch(test):
            return PathsRead((cwd / name,))
        case ["tar", options, name] if _TAR_LISTS.fullmatch(options) and ":" not in name:
            return PathsRead((cwd / name,))  # with a colon, the archive would be on another host
        case ["unzip", "-l", name] if not name.startswith("-") and not glob.has_magic(name):
            return PathsRead(paths_in(cwd, [name, f"{name}.zip", f"{name}.ZIP"]))  # it tries each

    parsed = _PROGRAMS[program].parse(arguments) if program in _PROGRAMS else None
    if parsed is None:
        return None
    names = parsed.operands + parsed.doubtful_values
    if program in ("grep", "egrep", "fgrep", "rg"):
        return _search(program, parsed, cwd)
    if program in _SECOND_OPERAND_IS_OUTPUT and len(names) > 1:
        return None
    if program == "tree" and any(map(_TREE_HIDDEN_OPTION.match, arguments)):
        return None
    if program == "strings" and any(word.startswith("@") for word in arguments):
        return None  # it would take more arguments from that file
    if program == "zcat" and not all(name.endswith(".gz") for name in names):
        return None  # it would try that name with several endings
    paths = paths_in(cwd, names)
    if program == "diff":
        return PathsRead(paths, trees=tuple(filter(os.path.isdir, paths)), follows_links=True)
    return PathsRead(paths)


def _search(program: str, parsed: ParsedArguments, cwd: Path) -> PathsRead:
    first_operand_is_pattern = parsed.options.isdisjoint({"e", "regexp", "files"})
    files = parsed.operands[1:] if first_operand_is_pattern else parsed.operands
    paths = paths_in(cwd, files + parsed.doubtful_values)
    if program == "rg":
        reads_below = "files" not in parsed.options  # with --files it only lists names
    else:
        reads_below = not parsed.options.isdisjoint({"r", "R", "recursive"})
    if not reads_below:
        return PathsRead(paths)
    trees = paths_in(cwd, (files or ["."]) + parsed.doubtful_values)
    return PathsRead(paths, trees, follows_links="R" in parsed.options)
