"""The connection to Temporal: the few calls that we make, and messages of any size."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import uuid
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from temporalio.client import (
    AsyncActivityCancelledError,
    Client,
    WorkflowExecutionStatus,
    WorkflowHandle,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import (
    GrpcCompression,
    KeepAliveConfig,
    PayloadLimitsConfig,
    RetryConfig,
    RPCError,
    RPCStatusCode,
)

from gateway.runners.temporal import wire
from gateway.settings import Settings

T = TypeVar("T")

_TIMEOUT = timedelta(seconds=5)
_INLINE_BYTES = 256 * 1024
_PART_BYTES = 1024 * 1024  # Temporal takes 2 MB in a payload and 50 MB in a workflow
_INLINE, _IN_PARTS = b"=", b"@"
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


class Unreachable(Exception):
    """A call failed, and may or may not have taken effect."""


class Misconfigured(Unreachable):
    """Temporal answered, and turned our settings down."""


class Gone(Exception):
    """The workflow or activity is unknown, or over."""


@dataclass(frozen=True)
class Execution:
    """A workflow as Temporal sees it, with its activity's latest heartbeat."""

    id: str
    attempt: str
    queue: str
    running: bool
    beat: bytes  # packed; empty before the first and after the activity's end
    beat_at: int  # on the server's clock: good only for telling one beat from the next


class TemporalClient:
    client: Client

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._prefix = settings.temporal_task_queue

    async def connect(self, *, lazy: bool) -> None:
        settings = self._settings
        with self._translated():
            self.client = await Client.connect(
                settings.temporal_address,
                namespace=settings.temporal_namespace,
                api_key=settings.temporal_api_key or None,
                # None: on if there is an API key, which should not travel in the clear.
                tls=settings.temporal_tls if "temporal_tls" in settings.model_fields_set else None,
                lazy=lazy,
                runtime=_runtime(),
                connect_timeout=_TIMEOUT,
                # Fail fast: our callers retry, and tell people why they wait.
                retry_config=RetryConfig(max_retries=3, max_elapsed_time_millis=1000),
                keep_alive_config=KeepAliveConfig(interval_millis=15_000, timeout_millis=5000),
                payload_limits=PayloadLimitsConfig(payloads_warn_size=0),
                grpc_compression=GrpcCompression.NONE,  # `wire` compresses what is worth it
            )

    def run_workflow(self, run_id: str) -> str:
        return f"{self._prefix}/run/{run_id}"

    def presence_workflow(self, worker: str) -> str:
        return f"{self._prefix}/worker/{worker}"

    def new_queue(self, worker: str) -> str:
        return f"{self._prefix}/{worker}/{uuid.uuid4().hex[:12]}"

    def worker_of(self, queue: str) -> str:
        return queue.removeprefix(f"{self._prefix}/").rpartition("/")[0]

    async def start(self, kind: str, id: str, queue: str, data: bytes, limit: timedelta) -> None:
        """Does nothing while a workflow of this id is running."""
        with self._translated(), contextlib.suppress(WorkflowAlreadyStartedError):
            await self.client.start_workflow(
                kind, data, id=id, task_queue=queue, execution_timeout=limit, rpc_timeout=_TIMEOUT
            )

    async def describe(self, id: str, attempt: str | None = None) -> Execution | None:
        try:
            with self._translated():
                handle = self.client.get_workflow_handle(id, run_id=attempt)
                found = await handle.describe(rpc_timeout=_TIMEOUT)
        except Gone:
            return None
        beat, beat_at = b"", 0
        for pending in found.raw_description.pending_activities:
            if pending.heartbeat_details.payloads:
                beat = pending.heartbeat_details.payloads[0].data
                beat_at = pending.last_heartbeat_time.ToNanoseconds()
        running = found.status is WorkflowExecutionStatus.RUNNING
        return Execution(id, found.run_id, found.task_queue, running, beat, beat_at)

    async def presences(self) -> set[str]:
        """The ids of workers' workflows, a dead worker's included. The list lags a little."""
        query = f"WorkflowType = '{wire.PRESENCE}' AND ExecutionStatus = 'Running'"
        with self._translated():
            listed = self.client.list_workflows(query, rpc_timeout=_TIMEOUT)
            return {one.id async for one in listed if one.id.startswith(self.presence_workflow(""))}

    async def result(self, execution: Execution) -> bytes | None:
        """Wait for what the run's activity returns; None if its workflow ends without.

        It is read from the history: the worker that would end the workflow may be dead by now.
        """
        ours = None
        with self._translated():
            async for event in self._handle(execution).fetch_history_events(wait_new_event=True):
                if event.activity_task_scheduled_event_attributes.activity_type.name == wire.RUN:
                    ours = event.event_id
                completed = event.activity_task_completed_event_attributes
                if completed.scheduled_event_id == ours:
                    return completed.result.payloads[0].data
        return None

    async def control(self, execution: Execution, order: wire.Control) -> None:
        data = await self.pack(order)
        with contextlib.suppress(Gone), self._translated():
            await self._handle(execution).signal(wire.CONTROL, data, rpc_timeout=_TIMEOUT)

    async def terminate(self, execution: Execution, reason: str) -> None:
        with contextlib.suppress(Gone), self._translated():
            await self._handle(execution).terminate(reason=reason, rpc_timeout=_TIMEOUT)

    async def beat(self, token: bytes, data: bytes) -> None:
        with self._translated(by_token=True):
            activity = self.client.get_async_activity_handle(task_token=token)
            await activity.heartbeat(data, rpc_timeout=_TIMEOUT)

    async def complete(self, token: bytes, data: bytes) -> None:
        with self._translated(by_token=True):
            activity = self.client.get_async_activity_handle(task_token=token)
            await activity.complete(data, rpc_timeout=_TIMEOUT)

    async def pack(self, message: object) -> bytes:
        """A large message is stored in parts, each the input of a workflow that nobody runs."""
        data = wire.encode(message)
        if len(data) <= _INLINE_BYTES:
            return _INLINE + data
        name = f"{self._prefix}/part/{uuid.uuid4().hex}"
        offsets = range(0, len(data), _PART_BYTES)
        for number, offset in enumerate(offsets):
            part = data[offset : offset + _PART_BYTES]
            id = f"{name}/{number}"
            await self.start("threadhand-part", id, self._prefix, part, timedelta(seconds=1))
        return _IN_PARTS + json.dumps({"name": name, "parts": len(offsets)}).encode()

    async def unpack(self, kind: type[T], packed: bytes) -> T:
        if packed[:1] != _IN_PARTS:
            return wire.decode(kind, packed[1:])
        index = json.loads(packed[1:])
        parts = [await self._part(f"{index['name']}/{n}") for n in range(index["parts"])]
        return wire.decode(kind, b"".join(parts))

    async def _part(self, id: str) -> bytes:
        try:
            with self._translated():
                handle = self.client.get_workflow_handle(id)
                first = await anext(handle.fetch_history_events(rpc_timeout=_TIMEOUT))
        except Gone:
            raise wire.WireError(
                "Temporal no longer holds this turn's data. Raise its namespace's retention."
            ) from None
        return first.workflow_execution_started_event_attributes.input.payloads[0].data

    def _handle(self, execution: Execution) -> WorkflowHandle[object, object]:
        return self.client.get_workflow_handle(execution.id, run_id=execution.attempt)

    @contextlib.contextmanager
    def _translated(self, *, by_token: bool = False) -> Iterator[None]:
        where = f"Temporal at {self._settings.temporal_address}"
        try:
            yield
        except AsyncActivityCancelledError as error:
            raise Gone from error
        except RPCError as error:
            if by_token and error.status is RPCStatusCode.NOT_FOUND:
                raise Gone from error  # or its namespace is, if Temporal has lost its database
            if error.status in _REFUSALS:
                raise Misconfigured(
                    f"{where} refused us ({error}). Check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE."
                ) from error
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise Unreachable(f"{where} is not answering ({error}).") from error
            if any("Namespace" in detail.type_url for detail in error.grpc_status.details):
                raise Misconfigured(
                    f"{where} has no namespace {self._settings.temporal_namespace!r}. "
                    "Create it, or correct TEMPORAL_NAMESPACE."
                ) from error
            raise Gone from error
        except RuntimeError as error:  # how the SDK says that it could not connect
            raise Unreachable(
                f"{where} cannot be reached. Check that it is up, "
                "and check TEMPORAL_ADDRESS, TEMPORAL_TLS and TEMPORAL_API_KEY."
            ) from error


@functools.cache
def _runtime() -> Runtime:
    # Its own log would put several lines a second on stderr in an outage, of which we log one.
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


async def until_answered(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call until Temporal answers it."""
    while True:
        with contextlib.suppress(Unreachable):
            return await call()
        await asyncio.sleep(wire.BEAT_SECONDS / 2)
