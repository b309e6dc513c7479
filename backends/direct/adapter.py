"""The `BackendAdapter` for any vendor's `Model`."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from backends.deadline import Deadline
from backends.direct.client import ModelClient
from backends.direct.history import History
from backends.direct.http_errors import DirectCallError, RequestRejected
from backends.direct.loop import AgentLoop
from backends.direct.model import Model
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
    """`connect` takes the key and the base URL, either of which may be empty, and loads the SDK."""

    def __init__(
        self,
        name: str,
        connect: Callable[[str, str], Model],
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
            cheap_model=cheap_model,
            strong_model=strong_model,
        )
        self._connect = connect
        self._config = config
        self._prefix = name.upper()
        self._model: Model | None = None
        self._connecting = asyncio.Lock()
        self._temporary: TemporaryDirectory[str] | None = None

    async def validate(self) -> None:
        await self._ready(None)

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        session_id, caller = request.session_id, None
        deadline = Deadline(self._config.timeout_ms)
        try:
            model, model_name = await self._ready(request.model)
            if session_id:
                history = await History.open(self._folder(), session_id)
            else:
                history = History.create(self._folder())
            session_id = history.id
            caller = ModelClient(model, on_event)
            turn = AgentLoop(caller, self._config, history, on_event)
            async with deadline:
                await on_event(SessionStarted(session_id))
                result = await turn.run(request, model_name, deadline.pausing(authorize))
        except TimeoutError as error:
            if deadline.expired:
                result = deadline.result(session_id)
            else:
                text = f"The turn failed: {str(error) or 'one of its steps timed out'}."
                result = BackendEventResult(text, session_id, True, ErrorKind.FAILED)
        except DirectCallError as failure:
            kept = None if failure.kind is ErrorKind.SESSION_LOST else session_id
            rejected = isinstance(failure, RequestRejected)
            result = BackendEventResult(str(failure), kept, True, failure.kind, rejected=rejected)
        except BackendError as error:
            result = BackendEventResult(str(error), session_id, True, ErrorKind.FAILED)
        except OSError as error:
            text = f"The session's history is out of reach: {error}. Check the disk and DATA_DIR."
            result = BackendEventResult(text, session_id, True, ErrorKind.FAILED)
        except asyncio.CancelledError:
            await on_event(Cancelled("\n".join(caller.log) if caller else ""))
            raise
        if caller is None:
            return result
        return replace(result, usage=caller.usage, raw_log="\n".join(caller.log))

    async def close(self) -> None:
        model, self._model = self._model, None
        temporary, self._temporary = self._temporary, None
        if model:
            await model.close()
        if temporary:
            temporary.cleanup()

    async def _ready(self, model_name: str | None) -> tuple[Model, str]:
        model_name = model_name or self._config.model or self._variable("MODEL")
        if self._model and model_name:
            return self._model, model_name
        key, base_url = self._variable("API_KEY"), self._variable("BASE_URL")
        if problems := self._problems(key, base_url, model_name):
            raise BackendError(" ".join(problems))
        async with self._connecting:
            # An SDK takes up to seconds to import, and other turns may be running.
            self._model = self._model or await asyncio.to_thread(self._connect, key, base_url)
        return self._model, model_name

    def _problems(self, key: str, base_url: str, model_name: str) -> list[str]:
        prefix, problems = self._prefix, []
        if not key and not base_url:
            problems.append(
                f"Set {prefix}_API_KEY, or {prefix}_BASE_URL for a server that needs no key."
            )
        if not re.fullmatch(r"[ -~]*", key):
            problems.append(f"{prefix}_API_KEY holds a character that no key has: paste it again.")
        if base_url and not _is_http(base_url):
            problems.append(f"{prefix}_BASE_URL must be an http:// or https:// address.")
        if not model_name:
            problems.append(f"Name a model in BACKEND_MODEL (main backend) or {prefix}_MODEL.")
        return problems

    def _variable(self, suffix: str) -> str:
        env = os.environ if self._config.env is None else self._config.env
        return env.get(f"{self._prefix}_{suffix}", "").strip()

    def _folder(self) -> Path:
        if self._config.state_dir:
            return self._config.state_dir / "history"
        self._temporary = self._temporary or TemporaryDirectory(prefix="threadhand-")
        return Path(self._temporary.name)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
