"""No model: repeats the request, to check the wiring."""

import uuid

from backends.types import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    Capabilities,
    SessionStarted,
    StreamCallback,
    TurnRequest,
    Usage,
)


class EchoAdapter:
    name = "echo"
    # It takes no action at all, so it keeps within any access.
    capabilities = Capabilities(sessions=True, approvals=True, files=True, fetch=True, search=True)

    async def validate(self) -> None:
        pass

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        session_id = request.session_id or str(uuid.uuid4())
        await on_event(SessionStarted(session_id))
        text = request.prompt if request.message is None else request.message.removesuffix("\n")
        return BackendEventResult(text, session_id, usage=Usage(cost_usd=0.0))

    async def close(self) -> None:
        pass


def create(config: BackendAdapterConfig) -> EchoAdapter:
    return EchoAdapter()
