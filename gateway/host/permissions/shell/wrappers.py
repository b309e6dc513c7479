"""Programs that run other commands, and which of their arguments those could be."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

_MAX_WORDS = 64  # how far into a wrapper's arguments the wrapped command is looked for

_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish"}
_READ_A_SCRIPT = _SHELLS | {"source", "."}
# These may run a string as a command line, or take a name of some kind before the command.
_RUN_TEXT = _READ_A_SCRIPT | {
    "eval",
    "flock",
    "hyperfine",
    "nix-shell",
    "parallel",
    "runuser",
    "screen",
    "script",
    "ssh",
    "su",
    "tmux",
    "trap",
    "watch",
}
# These may run some of their arguments as a command.
_WRAPPERS = _RUN_TEXT | {
    "builtin",
    "bunx",
    "busybox",
    "caffeinate",
    "chroot",
    "chrt",
    "command",
    "coproc",
    "cross-env",
    "doas",
    "dotenv",
    "entr",
    "env",
    "exec",
    "fakeroot",
    "ionice",
    "ltrace",
    "nice",
    "nohup",
    "npx",
    "nsenter",
    "pkexec",
    "pnpx",
    "setsid",
    "stdbuf",
    "strace",
    "sudo",
    "systemd-run",
    "taskset",
    "time",
    "timeout",
    "unbuffer",
    "unshare",
    "uvx",
    "xargs",
    "xvfb-run",
}
# After one of these, any program may run a command: `poetry run`, `bundle exec`, `find -exec`.
_WORDS_BEFORE_A_COMMAND = {
    "run",
    "exec",
    "dlx",
    "foreach",
    "--exec",
    "-exec",
    "-execdir",
    "-ok",
    "-okdir",
}
_OWN_WORDS_BEFORE_A_COMMAND = {
    "fd": {"-x", "-X"},
    "git": {"-x"},
    "mise": {"x"},
    "nix": {"-c", "--command"},
    "npm": {"x"},
}
# To these, their arguments are only data.
_RUN_NOTHING = {
    "cat",
    "echo",
    "egrep",
    "fgrep",
    "grep",
    "head",
    "ls",
    "man",
    "printf",
    "pytest",
    "rg",
    "tail",
    "type",
    "wc",
    "which",
}
_OPTIONS_WITHOUT_A_VALUE = ("--", "-0", "-r")
# With such an option, these take a whole command line in one argument.
_OPTIONS_THAT_GIVE_A_LINE = {
    "env": re.compile(r"-\w*S|--split-string"),
    **dict.fromkeys(("mise", "npm", "npx", "pnpm"), re.compile(r"-[a-z]*c$|--call|--shell-mode")),
}
_PIPE_OR_REDIRECTION = re.compile(r"[|<>]")
_FILLED_IN_LATER = re.compile(r"[$`{%]|<\(|/dev/")


def wrapped_commands(argv: list[str]) -> Iterator[list[str]]:
    """Each tail of the command that it might run, since we do not know every wrapper's options."""
    program = os.path.basename(argv[0])
    first = _first_wrapped_word(argv)
    if first is None:
        return
    for start in range(first, min(len(argv), first + _MAX_WORDS)):
        yield argv[start:]
        before = argv[start - 1]
        may_be_a_value = before.startswith("-") and before not in _OPTIONS_WITHOUT_A_VALUE
        is_the_program = not may_be_a_value and program not in _RUN_TEXT and program != "find"
        if is_the_program and _surely_runs_nothing(argv[start:]):
            return


def lines_in_arguments(argv: list[str]) -> list[str]:
    """The arguments that the command might hand to a shell."""
    program = os.path.basename(argv[0])
    first = _first_wrapped_word(argv)
    if first is None:
        return []
    if program in _RUN_TEXT or program == "git":
        return argv[first:]
    option = _OPTIONS_THAT_GIVE_A_LINE.get(program)
    return argv[first:] if option and any(map(option.match, argv[1:])) else []


def may_run_other_text(argv: list[str], line: str) -> bool:
    """Whether the command might run text from elsewhere on its line, as `sh` in `echo ls | sh`."""
    program = os.path.basename(argv[0])
    if program not in _RUN_TEXT:  # it may be a script that the line has written
        return argv[0] == f"./{program}" and (f"> {program}" in line or f">{program}" in line)
    if program not in _READ_A_SCRIPT or any(map(_FILLED_IN_LATER.search, argv[1:])):
        return True
    match argv[1:]:
        case ["-c" | "-lc", own_line, *_]:  # the rest of the line may hand it more
            return bool(_PIPE_OR_REDIRECTION.search(line.replace(own_line, "")))
        case [script, *_] if not script.startswith("-"):
            return line.count(os.path.basename(script)) > 1  # the line may have written it
    return True


def _surely_runs_nothing(argv: list[str]) -> bool:
    """Any program that we do not know might be another wrapper."""
    return argv[0] in _RUN_NOTHING or (argv[0] == "git" and _first_wrapped_word(argv) is None)


def _first_wrapped_word(argv: list[str]) -> int | None:
    """Where a wrapped command could begin at the earliest. None if there can be none."""
    program = os.path.basename(argv[0])
    if program == "command" and argv[1:2] in (["-v"], ["-V"]):  # it only looks the name up
        return None
    if program in _WRAPPERS:
        return 1
    if program in _RUN_NOTHING:
        return None
    introducers = _WORDS_BEFORE_A_COMMAND | _OWN_WORDS_BEFORE_A_COMMAND.get(program, set())
    for position, word in enumerate(argv[1:], start=1):
        if word in introducers:
            return position + 1
    return None
