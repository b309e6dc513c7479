"""Tells whether a program is still the same, without running it."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

_SHELLS = {"sh", "ash", "bash", "dash", "fish", "ksh", "zsh"}
_FIRST_LINE_BYTES = 256  # the kernel reads no more


class _CannotTell(Exception):
    """What runs is chosen anew at each start, so it may change while these files do not."""


def fingerprint(program: Path, env: Mapping[str, str], question: Sequence[object]) -> str | None:
    """A hash of the program's files, its environment, and what we would ask of it.

    None for a program whose files do not say what it runs, such as a version manager's shim.
    """
    try:
        files = [_describe(path) for path in _files_behind(program, env)]
    except (_CannotTell, OSError, ValueError, TypeError):
        return None
    facts = json.dumps([files, sorted(env.items()), question])
    return hashlib.sha256(facts.encode()).hexdigest()


def _describe(path: Path) -> tuple[str, int, int, int, int]:
    """Installers may keep a file's time of modification, but cannot set its time of change."""
    status = path.stat()
    return str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _files_behind(program: Path, env: Mapping[str, str]) -> list[Path]:
    file = _real_file(program)
    files = [file, *_npm_manifests(file)]
    if interpreter := _interpreter(file, env):
        if interpreter.name in _SHELLS:  # a wrapper, which may start anything
            raise _CannotTell
        real_interpreter = _real_file(interpreter)
        if _interpreter(real_interpreter, env):  # itself a wrapper
            raise _CannotTell
        files.append(real_interpreter)
    return files


def _real_file(program: Path) -> Path:
    """A link to something of another name leads to one program that stands in for many."""
    file = Path(os.path.realpath(program, strict=True))
    way_there = os.path.relpath(file, os.path.realpath(program.parent))
    if program.parent.name == "shims" or program.name not in way_there:
        raise _CannotTell
    return file


def _interpreter(file: Path, env: Mapping[str, str]) -> Path | None:
    """The program that a script's first line names. None if it is no script."""
    with file.open("rb") as content:
        first_line = content.readline(_FIRST_LINE_BYTES)
    if not first_line.startswith(b"#!"):
        return None
    command, *arguments = os.fsdecode(first_line.removeprefix(b"#!")).split()
    if Path(command).name != "env":
        return Path(command)
    name, *_ = (word for word in arguments if word != "-S")
    found = shutil.which(name, path=env.get("PATH", os.defpath))
    if not found:
        raise _CannotTell
    return Path(found)


def _npm_manifests(file: Path) -> list[Path]:
    """Those of the file's package and of its dependencies, where a launcher's real program is."""
    if "node_modules" not in file.parts:
        return []
    own = _nearest(file, "package.json")
    if not own:
        return []
    manifest = json.loads(own.read_bytes())
    if not isinstance(manifest, dict):
        raise _CannotTell
    names = [*(manifest.get("dependencies") or ()), *(manifest.get("optionalDependencies") or ())]
    installed = (_nearest(own, f"node_modules/{name}/package.json") for name in names)
    return [own, *filter(None, installed)]


def _nearest(start: Path, relative_path: str) -> Path | None:
    """Looks in each folder above `start`, as Node.js does."""
    candidates = (folder / relative_path for folder in start.parents)
    return next((path for path in candidates if path.is_file()), None)
