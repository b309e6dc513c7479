"""What hubs and workers say to each other.

They are upgraded apart. So fields may be added, but no field or workflow may be renamed.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from backends.background import BackgroundTask
from backends.types import Decision, ErrorKind
from gateway.model.runner import ONLY_LOOK, File, HostProblem, Job, Outcome, Progress, RunSpec

T = TypeVar("T")

RUN = "threadhand-run"  # a run's workflow, and its activity
PRESENCE = "threadhand-worker"  # a worker's workflow, and its activity
ORDER = "threadhand-control"  # the signal that carries a `RunOrder`, and the activity behind it
CHALLENGE = "threadhand-challenge"  # the signal that asks for a heartbeat, and its activity
PART = "threadhand-part"  # a workflow that only stores a part of a large message

RUN_HEARTBEAT_SECONDS = 1.0
# Temporal Cloud bills each heartbeat. A worker that has news sends one sooner.
PRESENCE_HEARTBEAT_SECONDS = 6.0
# After so long, a worker drops off the hubs' rosters. It allows for one request that times out.
PRESENCE_SILENCE = timedelta(seconds=13)
# Temporal ends a workflow after these times, which clears away what dead workers leave.
RUN_LIMIT = timedelta(days=30)
PRESENCE_LIMIT = timedelta(hours=6)
# Short jobs, which even a full worker takes.
JOBS_WITHOUT_SLOT = ONLY_LOOK | {Job.RELEASE, Job.DROP_TASKS}

STOPPED_EARLY = Outcome(text="", stopped=True)  # of a run stopped before it did any work

LENGTH_BYTES = 4
_BYTES_MARKER = "$bytes"


class WireError(Exception):
    """A message cannot be read. The text is for the person who asked."""

    def as_outcome(self) -> Outcome:
        return Outcome(text=str(self), is_error=True, error_kind=ErrorKind.FAILED)


@dataclass(frozen=True, kw_only=True)
class Presence:
    """A worker's heartbeat."""

    name: str
    queue: str  # new each time that the worker starts, so it inherits no stale work
    slots: int
    backends: tuple[str, ...]
    draining: bool = False
    problems: tuple[HostProblem, ...] = ()
    tasks: tuple[BackgroundTask, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """What a worker says of a run: in each heartbeat its progress, and in the end its result."""

    progress: Progress | None = None
    outcome: Outcome | None = None
    lost: str = ""  # why there will be no outcome
    # The worker was full or draining, and ran nothing. The hub does not read this field: to it,
    # a result with neither `outcome` nor `lost` says the same.
    refused: bool = False


@dataclass(frozen=True, kw_only=True)
class RunOrder:
    """What a hub tells a worker to do with a run: stop it, or pass on a decision."""

    run_id: str
    stop: bool = False
    request_id: str = ""  # of the approval request that `decision` answers
    decision: Decision | None = None


def takes_slot(progress: Progress) -> bool:
    """While a run waits, another may use its slot. Hub and worker must count alike."""
    waits = progress.requests or progress.slot_request or progress.blocked or progress.is_retrying
    return not waits or progress.runs_an_allowed_tool_call


def encode(message: object) -> bytes:
    """Encode a dataclass as the length of its compressed JSON, and that JSON.

    On the wire its files' contents follow, in order. `{"$bytes": LENGTH}` stands for each.
    """

    def to_json(value: Any) -> object:
        if isinstance(value, File):
            content = {_BYTES_MARKER: value.size}
            return {"name": value.name, "data": content, "media_type": value.media_type}
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    compressed = zlib.compress(json.dumps(message, default=to_json).encode(), level=1)
    return len(compressed).to_bytes(LENGTH_BYTES) + compressed


def decode(kind: type[T], compressed: bytes) -> tuple[T, list[int]]:
    """The message, and the size of each of its files, whose contents are still to come.

    Fields that this version does not know are dropped, and so is any path that a file names.
    """
    sizes: list[int] = []

    def note_size(value: dict[str, Any]) -> object:
        if _BYTES_MARKER in value:
            sizes.append(value[_BYTES_MARKER])
            return b""
        return value

    try:
        fields = json.loads(zlib.decompress(compressed), object_hook=note_size)
        adapter = _adapter(kind)  # type: ignore[arg-type]  # mypy doubts that a class is hashable
        message: T = adapter.validate_python(fields)
    except ValidationError as error:
        field = ".".join(str(key) for key in error.errors()[0]["loc"])
        raise disagreement_on(f"the field `{field}`") from error
    except (zlib.error, ValueError) as error:
        raise disagreement_on("the format") from error

    files = [File(file.name, media_type=file.media_type) for file in files_of(message)]
    if len(sizes) != len(files) or not all(isinstance(size, int) for size in sizes):
        raise disagreement_on("the field `files`")
    return with_files(message, files), sizes


def files_of(message: object) -> tuple[File, ...]:
    if isinstance(message, RunSpec):
        return message.files
    if isinstance(message, RunReport) and message.outcome:
        return message.outcome.files
    return ()


def with_files(message: T, files: Sequence[File]) -> T:
    if isinstance(message, RunSpec):
        return replace(message, files=tuple(files))
    if isinstance(message, RunReport) and message.outcome:
        return replace(message, outcome=replace(message.outcome, files=tuple(files)))
    return message


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def disagreement_on(what: str) -> WireError:
    return WireError(
        f"The hub and its worker disagree on {what}. Run the same version of threadhand on both."
    )
