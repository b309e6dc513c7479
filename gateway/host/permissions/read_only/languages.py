"""sed, awk, jq and yq. Their scripts can write or run anything, so only those that print pass."""

from __future__ import annotations

import re
from pathlib import Path

from gateway.host.permissions.read_only.options import ParsedArguments, SafeOptions
from gateway.host.permissions.read_only.paths_read import PathsRead, paths_in


def _sed_expression(delimiter: str) -> str:
    """Versions of sed disagree on a delimiter within brackets, so it may not be there."""
    in_brackets = rf"\[:\w+:\] | \\[^]\[{delimiter}\\\n] | [^]\[{delimiter}\\\n]"
    return rf"(?: \\. | \[ \^?+ \]?+ (?:{in_brackets})*+ \] | [^\[{delimiter}\\\n] )*+"


def _sed_substitution(delimiter: str) -> str:
    replacement = rf"(?: \\. | [^{delimiter}\\\n] )*+"
    parts = ("s", _sed_expression(delimiter), replacement, r"[gpiI\d]*+")
    return f"[{delimiter}]".join(parts)


_SED_OPTIONS = SafeOptions("Enrsz", "e", "quiet silent regexp-extended")
_SED_ADDRESS = rf"(?: \d++ (?:~\d++)? | \$ | /{_sed_expression('/')}/ I? )"
_SED_ONLY_PRINTS = re.compile(
    rf"""
    (?:
        [\s;}}]*+
        (?: {_SED_ADDRESS} (?: , (?: {_SED_ADDRESS} | \+\d++ ) )? )? [ ]*+ !? [ ]*+
        (?: \{{
          | (?: [dDgGhHlnNpPqQx=] | {"|".join(map(_sed_substitution, "/|#,@"))} )
            (?= [ ]* (?: [;}}\n] | \Z ) )
        )
    )*+
    [\s;}}]*+
    """,
    re.VERBOSE,
)

_AWK_OPTIONS = SafeOptions("", "Fv")
_AWK_DOES_MORE = re.compile(
    r"system | getline | extension | ENVIRON | ARG[CV] | SYMTAB | PROCINFO | @ | \\\s*\n",
    re.VERBOSE,
)
_AWK_REDIRECTION = re.compile(r">(?!=) | (?<!\|)\|(?!\|)", re.VERBOSE)  # and not `>=` or `||`

_JQ_OPTIONS = SafeOptions(
    "acCejMnrRsS", long="raw-output raw-input compact-output slurp sort-keys null-input tab"
)
_JQ_VARIABLE_OPTIONS = ("--arg", "--argjson")  # a name and a value follow
_JQ_READS_MORE = re.compile(r"ENV|(?<![.\w])(?:env|import|include|modulemeta)\b")

_YQ_OPTIONS = SafeOptions("r")
_YQ_PLAIN_PATH = re.compile(r"\.(?:[\w.-]|\[\d*\])*")


def read_by_sed(arguments: list[str], cwd: Path) -> PathsRead | None:
    parsed = _SED_OPTIONS.parse(arguments)
    if parsed is None:
        return None
    if parsed.values and parsed.operands != arguments[len(arguments) - len(parsed.operands) :]:
        return None  # BSD's sed would take an operand before -e for the script
    scripts = parsed.values or parsed.operands[:1]
    files = parsed.operands if parsed.values else parsed.operands[1:]
    if not all(map(_SED_ONLY_PRINTS.fullmatch, scripts)):
        return None
    return PathsRead(paths_in(cwd, files))


def read_by_awk(arguments: list[str], cwd: Path) -> PathsRead | None:
    parsed = _AWK_OPTIONS.parse(arguments)
    if parsed is None or not parsed.operands:
        return None
    program = parsed.operands[0]
    # Without reading its strings we cannot tell where a `print` ends, so we look at all after it.
    after_print = program.partition("print")[2]
    if _AWK_DOES_MORE.search(program) or _AWK_REDIRECTION.search(after_print):
        return None
    return _files_after_program(parsed, cwd)


def read_by_jq(arguments: list[str], cwd: Path) -> PathsRead | None:
    if "--" in arguments:
        return None
    parsed = _JQ_OPTIONS.parse(_without_jq_variables(arguments))
    if parsed is None or any(map(_JQ_READS_MORE.search, parsed.operands[:1])):
        return None
    return _files_after_program(parsed, cwd)


def read_by_yq(arguments: list[str], cwd: Path) -> PathsRead | None:
    """Two programs have this name, and they agree only on plain paths such as `.a.b[0]`."""
    parsed = _YQ_OPTIONS.parse(arguments)
    if parsed is None or not parsed.operands or not _YQ_PLAIN_PATH.fullmatch(parsed.operands[0]):
        return None
    # One of the two takes the first operand for a file, if there is such a file.
    return PathsRead(paths_in(cwd, parsed.operands))


def _without_jq_variables(arguments: list[str]) -> list[str]:
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _JQ_VARIABLE_OPTIONS:
            next(remaining, None)
            next(remaining, None)
        else:
            kept.append(argument)
    return kept


def _files_after_program(parsed: ParsedArguments, cwd: Path) -> PathsRead:
    return PathsRead(paths_in(cwd, parsed.operands[1:] + parsed.doubtful_values))
