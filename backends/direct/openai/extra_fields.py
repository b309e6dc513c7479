"""Joins the streamed pieces of the fields that a chat server adds, such as its reasoning.

These fields are in no standard, yet the server may want them back. So each is joined by its shape.
"""

from __future__ import annotations

import re
from typing import Any

from backends.direct.vendor_json import Json

_PROSE_FIELD_NAME = re.compile(r"reason|think|thought")
_PROSE_FIELDS_OF_AN_ITEM = ("text", "summary")


def merge_extra_fields(fields: Json, delta: Json) -> None:
    """Adds one chunk's pieces to `fields`."""
    for name, piece in delta.items():
        so_far = fields.get(name)
        if isinstance(piece, list):
            if not isinstance(so_far, list):
                fields[name] = []
            _merge_items(fields[name], piece)
        elif isinstance(piece, str) and isinstance(so_far, str):
            # Some servers repeat a label in every chunk. Only prose may really say a thing twice.
            is_repeated_label = piece == so_far and not _PROSE_FIELD_NAME.search(name)
            if not is_repeated_label:
                fields[name] += piece
        elif isinstance(piece, dict) and isinstance(so_far, dict):
            fields[name] |= piece
        elif piece is not None:
            fields[name] = piece


def _merge_items(items: list[Any], pieces: list[Any]) -> None:
    """Each piece either continues the last item, or is a new one."""
    for piece in pieces:
        if items and _continues(items[-1], piece):
            _extend_item(items[-1], piece)
        else:
            items.append(piece)


def _continues(item: object, piece: object) -> bool:
    """Says whether the piece belongs to the item.

    Prose comes in pieces that share a type and an index. An encrypted item comes whole.
    """
    if not isinstance(item, dict) or not isinstance(piece, dict):
        return False
    is_prose = any(name in item for name in _PROSE_FIELDS_OF_AN_ITEM)
    return is_prose and all(item.get(name) == piece.get(name) for name in ("type", "index"))


def _extend_item(item: Json, piece: Json) -> None:
    for name, value in piece.items():
        if name in _PROSE_FIELDS_OF_AN_ITEM and isinstance(value, str):
            item[name] = (item.get(name) or "") + value
        elif value:
            item[name] = value
