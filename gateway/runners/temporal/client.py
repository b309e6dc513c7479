"""The connection to Temporal: the few requests that we make, and messages of any size."""

from __future__ import annotations

import contextlib
import functools
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, KeepAliveConfig, PayloadLimitsConfig, RetryConfig

from gateway.runners.temporal import wire
from gateway.runners.temporal.errors import Gone, translated_errors
from gateway.runners.temporal.packing import Packer
from gateway.settings import Settings
from gateway.spool import Spool

T = TypeVar("T")

_TIMEOUT = timedelta(seconds=5)
_PART_LIMIT = timedelta(seconds=1)  # the workflow ends at once, and its history keeps the part


@dataclass(frozen=True, kw_only=True)
class Execution:
    """A workflow as Temporal sees it, with its activity's latest heartbeat."""

    workflow_id: str
    # Temporal's "run id". It tells apart the workflows that had the same id, one after another.
    execution_id: str
    queue: str
    is_running: bool
    heartbeat: bytes  # packed; empty before the first one, and once the activity has ended
    heartbeat_at: int  # on the server's clock, so good only for telling one from the next


class TemporalClient:
    """Its requests raise `Unreachable` or `Gone`, and none of the SDK's own errors."""

    def __init__(self, settings: Settings, sdk_client: Client) -> None:
        self.sdk_client = sdk_client
        self._settings = settings
        self._prefix = settings.temporal_task_queue
        self._packer = Packer(self, self._prefix, Spool(settings.data_dir))

    @classmethod
    async def connect(cls, settings: Settings, *, lazy: bool) -> TemporalClient:
        """A lazy client connects at its first request, so it can be made during an outage."""
        # None leaves it to the SDK, which uses TLS if there is an API key to protect.
        tls = settings.temporal_tls if "temporal_tls" in settings.model_fields_set else None
        with translated_errors(settings):
            sdk_client = await Client.connect(
                settings.temporal_address,
                namespace=settings.temporal_namespace,
                api_key=settings.temporal_api_key or None,
                tls=tls,
                lazy=lazy,
                runtime=_quiet_runtime(),
                connect_timeout=_TIMEOUT,
                # Fail fast: our callers retry, and tell people why they wait.
                retry_config=RetryConfig(max_retries=3, max_elapsed_time_millis=1000),
                keep_alive_config=KeepAliveConfig(interval_millis=15_000, timeout_millis=5000),
                payload_limits=PayloadLimitsConfig(payloads_warn_size=0),
                grpc_compression=GrpcCompression.NONE,  # `wire` compresses what is worth it
            )
        return cls(settings, sdk_client)

    # Names. All start with TEMPORAL_TASK_QUEUE, so that several installs can share a namespace.

    def run_workflow_id(self, run_id: str) -> str:
        return f"{self._prefix}/run/{run_id}"

    def presence_workflow_id(self, worker: str) -> str:
        return f"{self._prefix}/worker/{worker}"

    def new_queue(self, worker: str) -> str:
        return f"{self._prefix}/{worker}/{uuid.uuid4().hex[:12]}"

    def worker_of(self, queue: str) -> str:
        worker, _, _ = queue.removeprefix(f"{self._prefix}/").rpartition("/")
        return worker

    # Workflows.

    async def start(
        self, workflow: str, workflow_id: str, queue: str, data: bytes, limit: timedelta
    ) -> None:
        """Does nothing while a workflow of this id is running."""
        with translated_errors(self._settings), contextlib.suppress(WorkflowAlreadyStartedError):
            await self.sdk_client.start_workflow(
                workflow,
                data,
                id=workflow_id,
                task_queue=queue,
                execution_timeout=limit,
                rpc_timeout=_TIMEOUT,
            )

    async def describe(self, workflow_id: str, execution_id: str | None = None) -> Execution | None:
        """The named execution, or else the workflow's latest. None if Temporal knows of none."""
        try:
            with translated_errors(self._settings):
                handle = self.sdk_client.get_workflow_handle(workflow_id, run_id=execution_id)
                description = await handle.describe(rpc_timeout=_TIMEOUT)
        except Gone:
            return None
        heartbeat = b""
        heartbeat_at = 0
        for activity in description.raw_description.pending_activities:
            if activity.heartbeat_details.payloads:
                heartbeat = activity.heartbeat_details.payloads[0].data
                heartbeat_at = activity.last_heartbeat_time.ToNanoseconds()
        return Execution(
            workflow_id=workflow_id,
            execution_id=description.run_id,
            queue=description.task_queue,
            is_running=description.status is WorkflowExecutionStatus.RUNNING,
            heartbeat=heartbeat,
            heartbeat_at=heartbeat_at,
        )

    async def describe_again(self, execution: Execution) -> Execution | None:
        return await self.describe(execution.workflow_id, execution.execution_id)

    async def presence_workflow_ids(self) -> set[str]:
        """Those of this install's workers, a dead worker's included. The list lags a little."""
        query = f"WorkflowType = '{wire.PRESENCE}' AND ExecutionStatus = 'Running'"
        our_prefix = self.presence_workflow_id("")
        with translated_errors(self._settings):
            workflows = self.sdk_client.list_workflows(query, rpc_timeout=_TIMEOUT)
            return {found.id async for found in workflows if found.id.startswith(our_prefix)}

    async def final_report(self, execution: Execution) -> wire.RunReport | None:
        """Wait for the result of a run's activity. None if its workflow ends without one."""
        try:
            packed = await self._activity_result(execution)
        except Gone:
            return None
        if not packed:
            return None
        run_id = execution.workflow_id.removeprefix(self.run_workflow_id(""))
        return await self._packer.unpack(wire.RunReport, packed, run_id)

    async def _activity_result(self, execution: Execution) -> bytes | None:
        # Read from the history, since the worker that would end the workflow may be dead by now.
        run_event_id = None  # orders are activities too, so not every result is the run's
        with translated_errors(self._settings):
            async for event in self._handle(execution).fetch_history_events(wait_new_event=True):
                scheduled = event.activity_task_scheduled_event_attributes
                if scheduled.activity_type.name == wire.RUN:
                    run_event_id = event.event_id
                completed = event.activity_task_completed_event_attributes
                if completed.scheduled_event_id == run_event_id:
                    return completed.result.payloads[0].data
        return None

    async def send_order(self, execution: Execution, order: wire.RunOrder) -> None:
        packed = await self.pack(order)
        with contextlib.suppress(Gone), translated_errors(self._settings):
            await self._handle(execution).signal(wire.ORDER, packed, rpc_timeout=_TIMEOUT)

    async def challenge(self, presence: Execution) -> None:
        """Ask the worker for a heartbeat now."""
        with contextlib.suppress(Gone), translated_errors(self._settings):
            await self._handle(presence).signal(wire.CHALLENGE, rpc_timeout=_TIMEOUT)

    async def terminate(self, execution: Execution, reason: str) -> None:
        with contextlib.suppress(Gone), translated_errors(self._settings):
            await self._handle(execution).terminate(reason=reason, rpc_timeout=_TIMEOUT)

    def _handle(self, execution: Execution) -> WorkflowHandle[object, object]:
        return self.sdk_client.get_workflow_handle(
            execution.workflow_id, run_id=execution.execution_id
        )

    # Activities, each named by the task token that its worker was given.

    async def heartbeat(self, task_token: bytes, packed: bytes) -> None:
        with translated_errors(self._settings, by_task_token=True):
            activity = self.sdk_client.get_async_activity_handle(task_token=task_token)
            await activity.heartbeat(packed, rpc_timeout=_TIMEOUT)

    async def complete(self, task_token: bytes, packed: bytes) -> None:
        with translated_errors(self._settings, by_task_token=True):
            activity = self.sdk_client.get_async_activity_handle(task_token=task_token)
            await activity.complete(packed, rpc_timeout=_TIMEOUT)

    # Messages.

    async def pack(self, message: object) -> bytes:
        return await self._packer.pack(message)

    async def unpack(self, kind: type[T], packed: bytes) -> T:
        return await self._packer.unpack(kind, packed)

    async def store_part(self, name: str, part: bytes) -> None:
        """As the input of a workflow that nobody runs."""
        await self.start(wire.PART, name, self._prefix, part, _PART_LIMIT)

    async def read_part(self, name: str) -> bytes:
        try:
            with translated_errors(self._settings):
                handle = self.sdk_client.get_workflow_handle(name)
                first_event = await anext(handle.fetch_history_events(rpc_timeout=_TIMEOUT))
        except Gone:
            raise wire.WireError(
                "Temporal no longer holds this turn's data. Raise its namespace's retention."
            ) from None
        return first_event.workflow_execution_started_event_attributes.input.payloads[0].data


@functools.cache
def _quiet_runtime() -> Runtime:
    """In an outage the SDK would log several lines a second. We log one ourselves."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)
