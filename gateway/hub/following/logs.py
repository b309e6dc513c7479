"""The useful end of a CI job's log."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gateway.masking import Masker

_MAX_LINE_CHARS = 300
_LINES_AFTER_ERROR = 4
_LAST_LINES = 6
_TIMESTAMP = re.compile(r"\ufeff?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d) ?")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]")
# How GitHub's runner, and that of Gitea and Forgejo, end a step that has failed.
_STEP_FAILED = re.compile(r"##\[error\]Process completed with exit code|\s*❌\s+Failure - Main ")
_CLEAN_UP = re.compile(r"Post job cleanup\.|Cleaning up (orphan processes|container for job)")
_STEP_STARTS = "##[group]Run "  # its script and environment follow, up to the group's end
_GROUP_ENDS = "##[endgroup]"
_RUNNER_MARK = re.compile(r"##\[(group|endgroup|command|debug|section|notice)\]")
_ERROR = re.compile(
    r"##\[error\]|\b(errors?|fail(s|ed|ures?)?|fatal|panic|exception)\b|Error\b", re.IGNORECASE
)
# Hundreds of such lines can stand between a failure and the end, and they say nothing of it.
_NOISE = re.compile(
    r"""
      \s*(---\ (PASS|SKIP):|===\ (RUN|PAUSE|CONT|NAME)\ )  # go test: one test
    | (ok|\?)\ +\t | PASS$                                 # go test: one package
    | \s*(PASS|✓|✔)\                                       # jest and its like
    | test\ \S+\ \.\.\.\ (ok|ignored)$                     # cargo test
    | \s+\d+:\ +(0x[0-9a-f]+\ -|\S+::) | \s+at\ /rustc/    # a backtrace in Rust
    | \S+::\S+\ (PASSED|SKIPPED)                           # pytest
    | [^|]*(\|\ +[\d.]+\ ){4}\| | -+\|[-|]+$ | File\ +\|   # coverage in JavaScript
    | (Statements|Branches|Functions|Lines)\ +:\ [\d.]+%
    | \S+\.py(\ +\d+){2,4}\ +[\d.]+%                       # coverage in Python
    """,
    re.VERBOSE,
)
_PYTEST_HEADING = re.compile(r"={3,} (.+) ={3,}$")


def useful_lines(log: str, masker: Masker) -> list[str]:
    """Masked, and with the last error close to their end. It is slow for a long log."""
    # Cleaned before it is masked, since a colour or a timestamp may stand within a secret.
    cleaned = "\n".join(_clean(line) for line in log.split("\n"))
    lines = _of_failed_step(masker.mask(cleaned).split("\n"))
    lines = [_shortened(_RUNNER_MARK.sub("", line)) for line in lines]
    lines = [line for line in _without_warnings(lines) if line.strip() and not _NOISE.match(line)]
    errors = [number for number, line in enumerate(lines) if _ERROR.search(line)]
    # The very end stays, since a tool may fail without any of those words.
    if errors and (cut := errors[-1] + 1 + _LINES_AFTER_ERROR) < len(lines) - _LAST_LINES:
        lines = [*lines[:cut], "…", *lines[-_LAST_LINES:]]
    return [line.replace("##[error]", "Error: ").replace("##[warning]", "") for line in lines]


def end_of(lines: list[str], *, most_lines: int, most_chars: int) -> str:
    kept: list[str] = []
    for line in reversed(lines[-most_lines:]):
        most_chars -= len(line) + 1
        if most_chars < 0:
            break
        kept.append(line)
    return "\n".join(reversed(kept))


def _clean(line: str) -> str:
    if timestamp := _TIMESTAMP.match(line):
        line = line[timestamp.end() :]
    last_drawn = line.rstrip("\r").rpartition("\r")[2]  # as of a progress bar
    return _TERMINAL_CODE.sub("", last_drawn).rstrip()


def _of_failed_step(lines: list[str]) -> list[str]:
    """If no step is marked as failed, all that comes before the runner's clean-up."""
    failures = [number for number, line in enumerate(lines) if _STEP_FAILED.match(line)]
    if not failures:
        clean_up = [number for number, line in enumerate(lines) if _CLEAN_UP.match(line)]
        return lines[: clean_up[0]] if clean_up else lines

    # The first is the cause. Later steps run only to report, or to clean up.
    lines = lines[: failures[0]]
    starts = [number for number, line in enumerate(lines) if line.startswith(_STEP_STARTS)]
    if not starts:
        return lines
    command, *rest = lines[starts[-1] :]
    if _GROUP_ENDS in rest:
        rest = rest[rest.index(_GROUP_ENDS) :]
    return [command, *rest]


def _without_warnings(lines: list[str]) -> Iterator[str]:
    """pytest lists them after the failures."""
    is_warning = False
    for line in lines:
        if heading := _PYTEST_HEADING.match(line):
            is_warning = heading[1].startswith("warnings summary")
        if not is_warning:
            yield line
        elif line.startswith("-- Docs: "):
            is_warning = False


def _shortened(line: str) -> str:
    return line if len(line) <= _MAX_LINE_CHARS else line[: _MAX_LINE_CHARS - 1] + "…"
