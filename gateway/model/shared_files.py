"""A file that is not the requester's own says so in its name.

The name stays with the file, so an agent also knows whose it is in later turns.
"""

from __future__ import annotations

from gateway.text import safe_name

_MARK = "shared-by-"
# Together with the mark, short enough that a host saves the name whole.
_MAX_SHARER_BYTES = 30
_MAX_NAME_BYTES = 150


def shared_name(name: str, sharer: str, *, by_guest: bool) -> str:
    label = safe_name(sharer).encode()[:_MAX_SHARER_BYTES].decode(errors="ignore")
    ending = name.encode(errors="replace")[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return f"{_MARK}{'guest-' if by_guest else ''}{label}--{ending}"


def is_shared(saved_name: str) -> bool:
    return _MARK in saved_name
