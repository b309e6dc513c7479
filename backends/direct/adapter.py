"""The `BackendAdapter` for any vendor's `ModelApi`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from backends.deadline import Deadline
from backends.direct.call_log import CallLog
from backends.direct.errors import DirectCallError, RequestRejected
from backends.direct.history import History
from backends.direct.loop import AgentLoop
from backends.direct.model import ModelApi
from backends.direct.variables import VendorVariables
from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    Cancelled,
    Capabilities,
    ErrorKind,
    SessionStarted,
    StreamCallback,
    TurnRequest,
)


class DirectAdapter:
    """Runs each call in an `AgentLoop` of our own, and turns its failures into results.

    `connect` loads the vendor's SDK and makes its API. That is slow, so it waits for the first use.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[VendorVariables], ModelApi],
        config: BackendAdapterConfig,
        *,
        cheap_model: str | None = None,
        strong_model: str | None = None,
    ) -> None:
        self.name = name
        self.capabilities = Capabilities(
            sessions=True,
            approvals=True,
            tools=True,
            tool_filter=True,
            files=True,
            images=True,
            effort=True,
            max_turns=True,
            compact=True,
            repository_setup=True,
            sandbox=True,
            supplied_tools=True,
            awaits_checkpoint=True,  # nothing runs here but tool calls, and each of them asks
            cheap_model=cheap_model,
            strong_model=strong_model,
        )
        self._connect = connect
        self._config = config
        self._variables = VendorVariables(name, config.env)
        self._connecting = asyncio.Lock()
        self._api: ModelApi | None = None
        self._temporary_folder: TemporaryDirectory[str] | None = None

    async def validate(self) -> None:
        await self._api_for(self._default_model())

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        session_id = request.session_id
        model = request.model or self._default_model()
        log = CallLog()
        deadline = Deadline(self._config.timeout_ms)
        try:
            api = await self._api_for(model)
            history = await self._open_history(session_id)
            session_id = history.id
            loop = AgentLoop(api, self._config, history, log, on_event)
            async with deadline:
                await history.wait_until_stored()
                await on_event(SessionStarted(session_id))
                result = await loop.run(request, model, deadline.pausing(authorize))
                await history.wait_until_stored()
        except TimeoutError as error:
            if deadline.expired:
                result = deadline.result(session_id)
            else:
                reason = str(error) or "one of its steps timed out"
                result = _failed(f"The turn failed: {reason}.", session_id)
        except DirectCallError as error:
            result = _result_of(error, session_id)
        except BackendError as error:
            result = _failed(str(error), session_id)
        except OSError as error:
            result = _failed(
                f"The session's history is out of reach: {error}. Check the disk and DATA_DIR.",
                session_id,
            )
        except asyncio.CancelledError:
            await on_event(Cancelled(log.text()))
            raise
        return replace(result, usage=log.usage, raw_log=log.text())

    async def close(self) -> None:
        # Both are let go before the wait, so that no other task finds them half closed.
        api = self._api
        temporary_folder = self._temporary_folder
        self._api = None
        self._temporary_folder = None
        if api:
            await api.close()
        if temporary_folder:
            temporary_folder.cleanup()

    def _default_model(self) -> str:
        return self._config.model or self._variables.get("MODEL")

    async def _api_for(self, model: str) -> ModelApi:
        """Connects on first use. Raises `BackendError` if the settings do not allow a request."""
        if self._api and model:
            return self._api
        self._variables.check(model)
        async with self._connecting:
            if self._api is None:
                # An SDK can take seconds to import, and other calls may be running.
                self._api = await asyncio.to_thread(self._connect, self._variables)
            return self._api

    async def _open_history(self, session_id: str | None) -> History:
        if session_id:
            return await History.open(self._history_folder(), session_id)
        return History.create(self._history_folder())

    def _history_folder(self) -> Path:
        if self._config.state_dir:
            return self._config.state_dir / "history"
        if self._temporary_folder is None:
            self._temporary_folder = TemporaryDirectory(prefix="threadhand-")
        return Path(self._temporary_folder.name)


def _result_of(error: DirectCallError, session_id: str | None) -> BackendEventResult:
    return BackendEventResult(
        str(error),
        session_id=None if error.kind is ErrorKind.SESSION_LOST else session_id,
        is_error=True,
        error_kind=error.kind,
        rejected=isinstance(error, RequestRejected),
        advice=error.advice,
    )


def _failed(problem: str, session_id: str | None) -> BackendEventResult:
    return BackendEventResult(problem, session_id, is_error=True, error_kind=ErrorKind.FAILED)
