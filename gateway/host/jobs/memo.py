"""What a run notes on its host for the conversation's later runs."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from backends.files import write_atomically
from gateway.host.jobs.context import JobContext
from gateway.host.workspace.storage import writing

_T = TypeVar("_T")


class Memo(Generic[_T]):
    """One value for each conversation. It is found again only under the key that it was put with.

    The `json` module reads and writes, since pydantic's own JSON cannot carry every file name.
    """

    def __init__(self, name: str, kind: type[_T]) -> None:
        self._name = name
        self._adapter = TypeAdapter(kind)

    def get(self, context: JobContext, key: object) -> _T | None:
        try:
            stored = json.loads(self._path(context).read_text())
            if stored["key"] != _digest(key):
                return None
            return self._adapter.validate_python(stored["value"])
        except (OSError, ValueError):  # a power cut can leave an empty file
            return None

    def put(self, context: JobContext, key: object, value: _T) -> None:
        stored = {"key": _digest(key), "value": self._adapter.dump_python(value)}
        path = self._path(context)
        with writing(f"the note `{path.name}`"):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(stored).encode(), sync=False)

    def drop(self, context: JobContext) -> None:
        self._path(context).unlink(missing_ok=True)

    def _path(self, context: JobContext) -> Path:
        return context.layout.memo(context.spec.conversation, self._name)


def _digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
