"""Keeps the conversations' copies of a login in step with the operator's own file.

A refresh token works only once. So when a CLI refreshes its copy, the new tokens must reach the
operator's file, and from there every other copy, before another CLI tries the old ones.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
import math
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from backends.beneath import read_beneath, write_beneath
from backends.cli.confined.confinement import LoginFile
from backends.cli.records import Json, json_record
from backends.errors import BAD_JSON_ERRORS
from backends.files import write_atomically
from backends.process.tasks import cancel_and_wait, uninterrupted
from backends.sandbox import Sandbox

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_MAX_LOGIN_BYTES = 2**20
_one_exchange_at_a_time = threading.Lock()


@asynccontextmanager
async def sharing_logins(sandbox: Sandbox, logins: Sequence[LoginFile]) -> AsyncIterator[None]:
    """Exchange tokens for as long as a CLI runs, and once more when it has ended."""

    async def keep_exchanging() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(exchange_logins, sandbox, logins)

    exchanging = asyncio.create_task(keep_exchanging())
    try:
        yield
    finally:
        await cancel_and_wait(exchanging)
        await uninterrupted(asyncio.to_thread(exchange_logins, sandbox, logins))


def exchange_logins(
    sandbox: Sandbox, logins: Sequence[LoginFile], *, before_call: bool = False
) -> None:
    """Bring refreshed tokens out, and the operator's in. Blocks.

    While a CLI runs, a copy that looks wrong may be half written, and is left alone. Before a call
    it is replaced.
    """
    with _one_exchange_at_a_time:
        for login in logins:
            try:
                _exchange(sandbox, login, before_call)
            except (OSError, *BAD_JSON_ERRORS) as error:
                if before_call:  # or the polling would fill the log
                    log.warning("could not share the login in %s: %r", login.name, error)


def with_fields(original: Json, copy: Json, *fields: str) -> Json:
    """The original, with these fields taken from the copy. For `with_refreshed_tokens`.

    A field is taken only if both have it, and both values are text or both are numbers.
    """
    return original | {
        field: copy[field]
        for field in fields
        if field in original and copy.get(field) and _is_same_sort(original[field], copy[field])
    }


def _is_same_sort(original: object, value: object) -> bool:
    if isinstance(original, str):
        return isinstance(value, str)
    return _is_number(original) and _is_number(value)


def _is_number(value: object) -> bool:
    """Whether it is a finite number. Python would write `NaN`, which a CLI cannot read back."""
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _exchange(sandbox: Sandbox, login: LoginFile, before_call: bool) -> None:
    original_path = (login.state / login.name).resolve()
    own_folder = sandbox.own_folder(login.state)
    copy_path = own_folder / login.name
    # A digest of what we last put into the copy, which tells which side has changed since.
    digest_path = sandbox.handed_files / "logins" / own_folder.name / login.name

    if not original_path.exists():  # the operator has logged out, or never in
        if digest_path.exists():
            copy_path.unlink(missing_ok=True)
            digest_path.unlink()
        return
    original = json_record(original_path.read_bytes())
    copy = _read_copy(own_folder, copy_path)
    if original is None or (copy is None and not before_call):
        return

    last_digest = digest_path.read_bytes() if digest_path.exists() else None
    original_is_unchanged = _digest(login.for_sandbox(original)) == last_digest
    if copy is not None and _digest(copy) != last_digest and original_is_unchanged:
        refreshed = _with_refreshed_tokens(login, original, copy)
        if refreshed != original:
            write_atomically(original_path, _encoded(refreshed), 0o600)
            original = refreshed

    wanted = login.for_sandbox(original)
    is_new = _digest(wanted) != last_digest
    if wanted != copy and (is_new or before_call):
        write_beneath(own_folder, copy_path, _encoded(wanted))
    if is_new:
        write_beneath(sandbox.handed_files, digest_path, _digest(wanted))


def _with_refreshed_tokens(login: LoginFile, original: Json, copy: Json) -> Json:
    try:
        return login.with_refreshed_tokens(original, copy)
    except BAD_JSON_ERRORS:  # the copy is no login at all
        return original


def _read_copy(top: Path, path: Path) -> Json | None:
    try:
        return json_record(read_beneath(top, path, _MAX_LOGIN_BYTES))
    except OSError:
        return None


def _encoded(content: Json) -> bytes:
    return json.dumps(content, indent=2).encode()


def _digest(content: Json) -> bytes:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest().encode()
