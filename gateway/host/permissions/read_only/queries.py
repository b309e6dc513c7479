"""Commands that read none of the files: they print their arguments, or a fact about the machine."""

from __future__ import annotations

import os
import re
from pathlib import Path

from gateway.host.permissions.read_only.options import SafeOptions

_WITH_ANY_ARGUMENTS = "echo false id nproc pwd seq sleep tr true type uname uptime which whoami"
# Not those that first load something of the project's, as yarn, mvn and pytest do.
_TELL_THEIR_VERSION = (
    "awk bash bun cargo clang cmake curl deno docker g++ gcc gh git grep java javac jq make node "
    "npm perl php pip pip3 psql python python3 rg ruby ruff rustc sed sqlite3 tsc uv"
)
_OTHER_WAYS_TO_ASK_A_VERSION = (
    "git version, go version, java -version, javac -version, node -v, npm -v, perl -v, php -v, "
    "ruby -v, python -V, python3 -V, pip -V, cargo -V, rustc -V, tsc -v"
)
_PYTHON_MINOR_VERSION = re.compile(r"(?<=^python3)\.\d+$")
# Whatever they are asked, these obey such a file of the project's. It may name another program to
# fetch or to run, a server to call, or a folder to write logs in.
_PROJECT_SETTINGS = {
    "cargo": ("rust-toolchain", "rust-toolchain.toml"),
    "go": ("go.mod", "go.work"),
    "npm": (".npmrc",),
    "rustc": ("rust-toolchain", "rust-toolchain.toml"),
}

_PACKAGE_LISTINGS = {
    ("npm", "list"): SafeOptions("a", long="all json depth= omit="),
    ("npm", "ls"): SafeOptions("a", long="all json depth= omit="),
    ("pip", "freeze"): SafeOptions(),
    ("pip", "list"): SafeOptions("e", long="editable format="),
    ("pip", "show"): SafeOptions("f", long="files"),
}
_DATE_OPTIONS = SafeOptions("Ru", "d", "utc iso-8601 date=")
# Other conversions can assign a variable or, in zsh, run code as arithmetic.
_PRINTS_ONLY_STRINGS = re.compile(r"(?:[^%\\]|\\[nt\\]|%%|%-?\d*s)*")


def is_query(program: str, arguments: list[str], cwd: Path) -> bool:
    if _obeys_the_project(program, cwd):
        return False
    if program in _WITH_ANY_ARGUMENTS.split() or _asks_the_version(program, arguments):
        return True
    match [program, *arguments]:
        case ["command", "-v" | "-V", *_] | ["hostname"] | ["free"] | ["free", "-h" | "-m" | "-g"]:
            return True
        case ["printf", "--", template, *_]:
            return bool(_PRINTS_ONLY_STRINGS.fullmatch(template))
        case ["printf", template, *_]:
            return not template.startswith("-") and bool(_PRINTS_ONLY_STRINGS.fullmatch(template))
        case ["date", *_]:
            return _only_shows_the_date(arguments)
        case ["npm" | "pip" | "pip3", command, *rest]:
            options = _PACKAGE_LISTINGS.get((program.removesuffix("3"), command))
            return options is not None and options.parse(rest) is not None
    return False


def _asks_the_version(program: str, arguments: list[str]) -> bool:
    if len(arguments) != 1:
        return False
    program = _PYTHON_MINOR_VERSION.sub("", program)
    if arguments == ["--version"]:
        return program in _TELL_THEIR_VERSION.split()
    return f"{program} {arguments[0]}" in _OTHER_WAYS_TO_ASK_A_VERSION.split(", ")


def _obeys_the_project(program: str, cwd: Path) -> bool:
    """Whether a settings file of the project's would steer the program.

    A file in the home folder itself is the operator's, and does not count.
    """
    return any(
        os.path.lexists(folder / name) and str(folder) != os.path.expanduser("~")
        for name in _PROJECT_SETTINGS.get(program, ())
        for folder in (cwd, *cwd.parents)
    )


def _only_shows_the_date(arguments: list[str]) -> bool:
    """Any operand but a `+format` sets the clock. -I is set aside, as its value is optional."""
    parsed = _DATE_OPTIONS.parse([word for word in arguments if not word.startswith("-I")])
    return parsed is not None and all(word.startswith("+") for word in parsed.operands)
