"""Makes what a run says fit to leave its host: masked, bounded, and with short paths."""

from __future__ import annotations

from dataclasses import replace

from backends.text import clip, well_formed
from backends.types import Folders, Question, ToolState
from gateway.masking import Masker
from gateway.masking.short_paths import ShortPaths
from gateway.model.publishing import PublishRequest
from gateway.model.runner import RepairTicket
from gateway.tool_text.arguments import readable_arguments

MAX_CARD_CHARS = 200_000  # of a plan or a note
_MAX_DETAIL_CHARS = 1_000_000  # of a diff or of arguments, which a card carries as a file
_MAX_SUBAGENT_TASK_CHARS = 1_000
_MAX_REASON_CHARS = 1_000


class Outgoing:
    """Each method returns a copy of its argument that is safe to send to the hub."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.folders: Folders | None = None  # added to each tool call
        self.short_paths: ShortPaths | None = None

    def masked(self, text: str) -> str:
        if not text:
            return text
        return well_formed(self._masker.mask(text))

    def piece(self, streamed: str) -> str:
        return well_formed(self._masker.mask_piece(streamed))

    def tail(self, streamed: str, chars: int) -> str:
        return self.shortened(well_formed(self._masker.mask_tail(streamed, chars)))

    def for_people(self, text: str) -> str:
        return self.shortened(self.masked(text))

    def shortened(self, text: str) -> str:
        return self.short_paths.in_text(text) if self.short_paths else text

    def subject(self, subject: ToolState | Question) -> ToolState | Question:
        if isinstance(subject, ToolState):
            return self.tool_call(subject)
        return replace(
            subject,
            text=clip(self.masked(subject.text), MAX_CARD_CHARS),
            choices=tuple(map(self.masked, subject.choices)),
            descriptions=tuple(map(self.masked, subject.descriptions)),
        )

    def tool_call(self, tool_call: ToolState) -> ToolState:
        detail = readable_arguments(tool_call.detail, self.masked)  # cut JSON would not parse
        return replace(
            tool_call,
            name=self.masked(tool_call.name),
            command=self.masked(tool_call.command),
            directory=self.masked(tool_call.directory),
            paths=tuple(map(self.masked, tool_call.paths)),
            detail=clip(self.masked(detail), _MAX_DETAIL_CHARS),
            by_subagent=clip(self.masked(tool_call.by_subagent), _MAX_SUBAGENT_TASK_CHARS),
            reason=clip(self.masked(tool_call.reason), _MAX_REASON_CHARS),
            folders=self.folders,
        )

    def publish_request(self, request: PublishRequest) -> PublishRequest:
        return replace(
            request,
            title=self.masked(request.title),
            description=self.masked(request.description),
            branch=self.masked(request.branch),
            base=self.masked(request.base),
            remote=self.masked(request.remote),
            check=self.masked(request.check),
            diffstat=self.masked(request.diffstat),
            remarks=tuple(map(self.masked, request.remarks)),
        )

    def ticket(self, ticket: RepairTicket) -> RepairTicket:
        return replace(
            ticket,
            message=self.masked(ticket.message),
            file=None if ticket.file is None else self.masked(ticket.file),
            hint=None if ticket.hint is None else self.masked(ticket.hint),
        )
