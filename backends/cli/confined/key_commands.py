"""Runs an operator's command that prints a key, which a CLI in a closed sandbox cannot do."""

from __future__ import annotations

import subprocess
import threading
from collections.abc import Mapping

from cachetools import TTLCache

from backends.errors import CallError
from backends.types import ErrorKind

_COMMAND_SECONDS = 60
_KEEP_SECONDS = 300
_keys: TTLCache[tuple[str, frozenset[tuple[str, str]]], str] = TTLCache(16, _KEEP_SECONDS)
_one_at_a_time = threading.Lock()


def key_from_command(setting: str, command: str, env: Mapping[str, str]) -> str:
    """The key that the command prints, which is remembered for a few minutes. Blocks.

    The command runs outside the sandbox, since it needs the operator's own files. If it fails, this
    raises a `CallError` whose text starts with `setting`.
    """
    question = (command, frozenset(env.items()))
    with _one_at_a_time:
        key = _keys.get(question)
        if key is None:
            key = _run(setting, command, env)
            _keys[question] = key
        return key


def _run(setting: str, command: str, env: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd="/",  # where it finds nothing that an agent wrote
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        problem = f"took more than {_COMMAND_SECONDS} s"
    else:
        key = done.stdout.decode(errors="replace").strip()
        if key and done.returncode == 0:
            return key
        problem = f"ended with status {done.returncode}" if done.returncode else "printed no key"
    fix = "Run it as threadhand's user, in the root folder, to see why."
    raise CallError(f"{setting} {problem}. {fix}", ErrorKind.AUTH)
