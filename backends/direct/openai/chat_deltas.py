"""Joining the fields of a chat server's own, such as its reasoning, from their streamed pieces."""

from __future__ import annotations

import re

from backends.direct.model import Json

_PROSE_FIELD = re.compile(r"reason|think|thought")
_PROSE_OF_AN_ITEM = ("text", "summary")


def merge(fields: Json, delta: Json) -> None:
    for name, piece in delta.items():
        before = fields.get(name)
        if isinstance(piece, list):
            fields[name] = _extended(before if isinstance(before, list) else [], piece)
        elif isinstance(piece, str) and isinstance(before, str):
            # Some servers repeat a label in every chunk.
            if piece != before or _PROSE_FIELD.search(name):
                fields[name] += piece
        elif isinstance(piece, dict) and isinstance(before, dict):
            fields[name] |= piece
        elif piece is not None:
            fields[name] = piece


def _extended(items: list[object], pieces: list[object]) -> list[object]:
    for piece in pieces:
        last = items[-1] if items else None
        if isinstance(last, dict) and isinstance(piece, dict) and _continues(last, piece):
            for name, value in piece.items():
                if name in _PROSE_OF_AN_ITEM and isinstance(value, str):
                    last[name] = (last.get(name) or "") + value
                elif value:
                    last[name] = value
        else:
            items.append(piece)
    return items


def _continues(item: Json, piece: Json) -> bool:
    """Prose comes in pieces that share a type and an index. Anything sealed comes whole."""
    is_prose = any(name in item for name in _PROSE_OF_AN_ITEM)
    return is_prose and all(item.get(name) == piece.get(name) for name in ("type", "index"))
