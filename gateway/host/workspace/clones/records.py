"""Small records that are kept as JSON files. A kill leaves the old one or the new."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from backends.files import write_atomically
from gateway.host.workspace.storage import writing

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record")


def read_record(path: Path, kind: type[_Record]) -> _Record | None:
    try:
        return kind(**json.loads(path.read_text()))
    except FileNotFoundError:
        return None


def write_record(path: Path, record: DataclassInstance) -> None:
    with writing(f"`{path}`"):
        write_atomically(path, json.dumps(asdict(record)).encode())
