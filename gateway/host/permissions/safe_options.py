"""The options with which each well-known program only looks. What is not listed is not safe."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class ParsedArguments:
    options: set[str] = field(default_factory=set)  # letters and long names, without dashes
    operands: list[str] = field(default_factory=list)
    # Values of options that some versions of the program would take for operands.
    doubtful_values: list[str] = field(default_factory=list)


class _UnsafeOptionError(Exception):
    pass


@dataclass(frozen=True)
class SafeOptions:
    letters: str = ""
    valued: str = ""  # letters that take a value
    long: str = ""  # names with spaces between them; one that ends in = takes a value

    def parse(self, arguments: list[str]) -> ParsedArguments | None:
        """None if there is an option that is not known to be safe."""
        parsed = ParsedArguments()
        remaining = iter(arguments)
        try:
            for argument in remaining:
                if argument == "--":
                    parsed.operands.extend(remaining)
                elif argument == "-" or not argument.startswith("-"):
                    parsed.operands.append(argument)
                else:
                    self._read_option(argument, remaining, parsed)
        except _UnsafeOptionError:
            return None
        return parsed

    def _read_option(
        self, argument: str, remaining: Iterator[str], parsed: ParsedArguments
    ) -> None:
        if argument.startswith("--"):
            value_follows = self._read_long(argument[2:], parsed)
        else:
            value_follows = self._read_letters(argument[1:], parsed)
        if not value_follows:
            return
        value = next(remaining, "")
        if value.startswith("--"):  # an option after all, if the program wants no value here
            raise _UnsafeOptionError
        # BSD's options end at an operand, and the `c` of `head -9c` takes no value.
        if parsed.operands or re.match(r"-\w*\d", argument):
            parsed.doubtful_values.append(value)

    def _read_long(self, option: str, parsed: ParsedArguments) -> bool:
        """Note `name` or `name=value`, and return whether the next argument is its value."""
        name, equals_sign, _ = option.partition("=")
        known = self.long.split()
        takes_value = name not in known
        if takes_value and f"{name}=" not in known:
            raise _UnsafeOptionError
        parsed.options.add(name)
        return takes_value and not equals_sign

    def _read_letters(self, letters: str, parsed: ParsedArguments) -> bool:
        """Note a group such as `rn`, and return whether the next argument is a value."""
        for count, letter in enumerate(letters, start=1):
            parsed.options.add(letter)
            if letter in self.valued:
                return count == len(letters)  # or else the rest of the group is the value
            if letter not in self.letters:
                raise _UnsafeOptionError
        return False


_SEARCH_OPTIONS = (
    "line-number ignore-case count files-with-matches files-without-match fixed-strings "
    "invert-match word-regexp only-matching quiet with-filename no-filename regexp= max-count= "
    "context= after-context= before-context= "
)
PROGRAMS = {
    "basename": SafeOptions(),
    "cat": SafeOptions("AbEnsTv", long="number"),
    "cmp": SafeOptions("ls"),
    "cut": SafeOptions("s", "bcdf"),
    "diff": SafeOptions("abBiqsuwy", "U", "brief unified"),
    "dirname": SafeOptions(),
    "du": SafeOptions("achkms", "d", "max-depth="),
    "file": SafeOptions("bi", long="mime mime-type"),
    "grep": SafeOptions(
        "acEFhHiIlLnoPqrsvwx",
        "ABCem",
        _SEARCH_OPTIONS + "recursive extended-regexp color include= exclude= exclude-dir=",
    ),
    "head": SafeOptions("qv0123456789", "cn", "lines= bytes="),
    "ls": SafeOptions("1aAdFghilnprRsSt", long="all color group-directories-first"),
    "nl": SafeOptions("", "bnsvw"),
    "pwd": SafeOptions("LP"),
    "realpath": SafeOptions(),
    "rg": SafeOptions(
        "cFHiIlnNoPqsSuUvwx",
        "ABCegmMtT",
        _SEARCH_OPTIONS
        + "files hidden no-ignore heading no-heading smart-case multiline json column "
        "color= glob= iglob= type= type-not= max-depth= max-columns= sort=",
    ),
    "sort": SafeOptions("bdfghnrsuV", "kt"),
    "stat": SafeOptions("", "c"),
    "tail": SafeOptions("qv0123456789", "cn", "lines= bytes="),
    "tree": SafeOptions("adfF", "LI"),
    "uniq": SafeOptions("cdiu"),
    "wc": SafeOptions("clLmw", long="lines words bytes"),
}

_GIT_HISTORY = SafeOptions(
    "0123456789abipsuwzMRU",
    "nGS",
    "stat shortstat numstat summary name-only name-status patch no-patch cached staged check "
    "unified color no-color word-diff no-ext-diff no-textconv no-renames find-renames quiet "
    "exit-code diff-filter= merge-base oneline graph decorate no-decorate all branches tags "
    "remotes reverse follow merges no-merges first-parent abbrev-commit pretty format date= "
    "max-count= skip= since= until= after= before= author= grep= count left-right",
)
GIT_COMMANDS = {
    "blame": SafeOptions("elsw", "L", "porcelain line-porcelain"),
    "branch": SafeOptions("arv", long="all remotes verbose list show-current no-color"),
    "describe": SafeOptions(long="tags always long abbrev"),
    "diff": _GIT_HISTORY,
    "grep": SafeOptions("cEFhHiIlLnoPqvw", "ABCe", _SEARCH_OPTIONS + "cached extended-regexp"),
    "log": _GIT_HISTORY,
    "ls-files": SafeOptions("cdmosz", long="cached deleted modified others stage exclude-standard"),
    "ls-tree": SafeOptions("dlrt", long="name-only"),
    "merge-base": SafeOptions(long="is-ancestor"),
    "remote": SafeOptions("v", long="verbose"),
    "rev-list": _GIT_HISTORY,
    "rev-parse": SafeOptions("q", long="abbrev-ref short verify show-toplevel is-inside-work-tree"),
    "show": _GIT_HISTORY,
    "status": SafeOptions("bsuvz", long="short branch porcelain untracked-files ignored"),
    "tag": SafeOptions("l", long="list"),
}
