"""A backend with no model: it adds each message to NOTES.md, once that is allowed."""

import uuid

from backends import (
    Authorize,
    BackendAdapterConfig,
    BackendEventResult,
    Capabilities,
    StreamCallback,
    TextDelta,
    ToolKind,
    ToolState,
    TurnRequest,
)


class Notes:
    name = "notes"
    capabilities = Capabilities(tools=True, approvals=True, files=True)

    def __init__(self, config: BackendAdapterConfig) -> None:
        self.config = config

    async def validate(self) -> None:
        """Raise `backends.BackendError` here if a program or a key is missing."""

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult:
        note = request.message or request.prompt  # the prompt adds instructions and context
        await on_event(TextDelta("Taking a note."))
        call = ToolState(
            id=uuid.uuid4().hex,
            name="Edit",
            kind=ToolKind.EDIT,
            paths=("NOTES.md",),
            detail=f"+- {note}",
        )
        decision = await authorize(call)
        if not decision.allowed:
            return BackendEventResult(f"Not noted. {decision.text}", is_error=True)
        with open(request.directory / "NOTES.md", "a", encoding="utf-8") as notes:
            notes.write(f"- {note}\n")
        return BackendEventResult("Noted.")

    async def close(self) -> None:
        """End any process or connection here."""
