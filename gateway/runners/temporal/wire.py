"""What hub and workers say to each other. They are upgraded apart: only ever add fields."""

from __future__ import annotations

import dataclasses
import io
import json
import zlib
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from backends.types import Decision
from gateway.model.runner import ONLY_LOOK, Job, Outcome, Progress

T = TypeVar("T")

RUN = "threadhand-run"  # these two each name a workflow and its activity
PRESENCE = "threadhand-worker"
CONTROL = "threadhand-control"  # a run's signal, and the activity that delivers it

BEAT_SECONDS = 1.0
RUN_LIMIT = timedelta(days=30)  # these two clear away what dead workers leave in Temporal
PRESENCE_LIMIT = timedelta(hours=6)
SLOTLESS = ONLY_LOOK | {Job.RELEASE}

_readers: dict[type, TypeAdapter[Any]] = {}


class WireError(Exception):
    """A message cannot be read. The text is for the thread."""


@dataclass(frozen=True, kw_only=True)
class Presence:
    """A worker's heartbeat."""

    name: str
    queue: str  # new each time that the worker starts, so it inherits no stale work
    slots: int
    backends: tuple[str, ...]
    draining: bool = False


@dataclass(frozen=True, kw_only=True)
class Report:
    """A run's heartbeat, and in the end its result."""

    progress: Progress | None = None
    outcome: Outcome | None = None
    lost: str = ""  # why there will be no outcome
    refused: bool = False  # the worker was full or draining, and ran nothing


@dataclass(frozen=True, kw_only=True)
class Control:
    run_id: str
    stop: bool = False
    request_id: str = ""
    decision: Decision | None = None


def encode(message: object) -> bytes:
    """Compressed JSON, and after it the files' bytes as they are."""
    contents: list[bytes] = []

    def plain(value: Any) -> object:
        if isinstance(value, bytes):
            contents.append(value)
            return {"$bytes": len(value)}
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    head = zlib.compress(json.dumps(message, default=plain).encode(), 1)
    return b"".join([len(head).to_bytes(4), head, *contents])


def decode(kind: type[T], data: bytes) -> T:
    """Fields that this version does not know are dropped."""
    stream = io.BytesIO(data)

    def restore(value: dict[str, Any]) -> object:
        return stream.read(value["$bytes"]) if "$bytes" in value else value

    try:
        head = zlib.decompress(stream.read(int.from_bytes(stream.read(4))))
        if kind not in _readers:
            _readers[kind] = TypeAdapter(kind)
        message: T = _readers[kind].validate_python(json.loads(head, object_hook=restore))
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise _mismatch(f"the field `{field}`") from error
    except (zlib.error, ValueError) as error:
        raise _mismatch("the format") from error
    return message


def _mismatch(what: str) -> WireError:
    return WireError(
        f"The hub and its worker disagree on {what}. Run the same version of threadhand on both."
    )
