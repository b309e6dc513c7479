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
_SHORT_WORDS_BEFORE_A_COMMAND = {"fd": {"-x", "-X"}, "git": {"-x"}, "mise": {"x"}, "npm": {"x"}}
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
    "rg",
    "tail",
    "type",
    "wc",
    "which",
}
_OPTIONS_WITHOUT_A_VALUE = ("--", "-0", "-r")
_GIVES_A_LINE = re.compile(r"-[a-z]*c|--call|-S.*|--split-string.*")  # `npx -c`, `env -S`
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
        if is_the_program and argv[start] in _RUN_NOTHING:
            return


def lines_in_arguments(argv: list[str]) -> list[str]:
    """The arguments that the command might hand to a shell."""
    program = os.path.basename(argv[0])
    first = _first_wrapped_word(argv)
    if first is None:
        return []
    if program in _RUN_TEXT or program == "git" or any(map(_GIVES_A_LINE.fullmatch, argv[1:3])):
        return argv[first:]
    return []


def may_run_other_text(argv: list[str], line: str) -> bool:
    """Whether the command might run text from elsewhere on its line, as `sh` in `echo ls | sh`."""
    program = os.path.basename(argv[0])
    if program not in _RUN_TEXT:
        return False
    if program not in _READ_A_SCRIPT or any(map(_FILLED_IN_LATER.search, argv[1:])):
        return True
    match argv[1:]:
        case ["-c" | "-lc", _, *_]:
            return False
        case [script, *_] if not script.startswith("-"):
            return line.count(os.path.basename(script)) > 1  # the line may have written it
    return True


def _first_wrapped_word(argv: list[str]) -> int | None:
    """Where a wrapped command could begin at the earliest. None if there can be none."""
    program = os.path.basename(argv[0])
    if program == "command" and argv[1:2] in (["-v"], ["-V"]):  # it only looks the name up
        return None
    if program in _WRAPPERS:
        return 1
    if program in _RUN_NOTHING:
        return None
    introducers = _WORDS_BEFORE_A_COMMAND | _SHORT_WORDS_BEFORE_A_COMMAND.get(program, set())
    for position, word in enumerate(argv[1:], start=1):
        if word in introducers:
            return position + 1
    return None
