"""Answers an ACP agent's requests for permission, asking the host where that is needed."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.tool_calls import content_text
from backends.cli.acp.tracker import ToolCallTracker
from backends.cli.call_access import offers_subagents
from backends.cli.live.protocol import PromptCallbacks
from backends.cli.records import Json
from backends.diff import with_overwrites_noted
from backends.process.tasks import cancel_and_wait
from backends.types import Decision, PermissionOption, Question, ToolKind, ToolState, ToolStatus

REQUEST_PERMISSION = "session/request_permission"
CANCELLED = {"outcome": {"outcome": "cancelled"}}
_LASTING_LABEL = re.compile(
    r"^always|(?:allow|approve) (?:always|all)\b|always (?:allow|approve)|ask again", re.IGNORECASE
)


class PromptPermissions:
    """Decides what the agent may do during one prompt, and remembers what it was allowed."""

    def __init__(
        self, callbacks: PromptCallbacks, dialect: AcpDialect, tool_calls: ToolCallTracker
    ) -> None:
        self.is_stopped = False
        self.last_was_denied = False  # of the main agent's tool calls
        self._authorize = callbacks.authorize
        self._context = callbacks.context
        self._request = callbacks.request
        self._dialect = dialect
        self._tool_calls = tool_calls
        self._allowed: dict[str, ToolState] = {}  # each as it was when allowed, by its id
        self._open_requests: set[asyncio.Task[Decision]] = set()

    def has_allowed(self, tool_call_id: str) -> bool:
        return tool_call_id in self._allowed

    async def reply_to(self, params: Json) -> Json:
        """The reply to a request for permission."""
        options = params["options"]
        tool_call = params["toolCall"]
        if questions := self._dialect.questions(tool_call):
            answers = await self._collect_answers(questions)
            if answers is None:
                return self._select(options, allowed=False)
            return self._select(options, allowed=True) | {"answers": answers}
        allowed = await self._decide(tool_call)
        return self._select(options, allowed=allowed)

    async def consult(self, subject: ToolState | Question) -> Decision:
        """Asks the host, in a way that `withdraw_requests` can interrupt."""
        if isinstance(subject, ToolState) and subject.kind is ToolKind.EDIT:
            subject = with_overwrites_noted(subject, self._request.directory)
        if not self.is_stopped:
            asking = asyncio.ensure_future(self._authorize(subject))
            self._open_requests.add(asking)
            asking.add_done_callback(self._open_requests.discard)
            try:
                await asyncio.wait([asking])
            finally:
                asking.cancel()  # the agent may have withdrawn its request
            if not asking.cancelled():
                return asking.result()
        return Decision(PermissionOption.DENY, "The turn was stopped.")

    def deny_from_now_on(self) -> None:
        self.is_stopped = True

    async def withdraw_requests(self) -> None:
        await cancel_and_wait(*self._open_requests)

    async def _collect_answers(self, questions: Sequence[Question]) -> dict[str, str] | None:
        """The answers by the number of their question. None if one goes unanswered."""
        answers = {}
        for number, question in enumerate(questions):
            decision = await self.consult(question)
            if not decision.allowed:
                return None
            answers[str(number)] = decision.text
        return answers

    async def _decide(self, update: Json) -> bool:
        """Whether the tool call may run. The decision is remembered."""
        state = await self._tool_calls.track(update)
        state = replace(state, status=ToolStatus.RUNNING)
        allowed = await self._may_run(state)
        if not state.by_subagent:
            self.last_was_denied = not allowed
        if allowed:
            self._allowed[state.id] = state
        return allowed

    async def _may_run(self, state: ToolState) -> bool:
        if self._tool_calls.uses_our_tool(state.id):
            return True  # our own tools consult the host themselves
        if self._allowed.get(state.id) == state:
            return True  # some agents ask twice about one tool call
        tool_call = self._tool_calls.as_described(state.id)
        if not self._is_within_grant(state) or self._dialect.refuses(self._context, tool_call):
            return False
        if tool_call.get("kind") == "switch_mode":  # it asks to carry out a plan
            arguments = tool_call.get("rawInput") or {}
            plan = arguments.get("plan") or content_text(tool_call) or state.name
            decision = await self.consult(Question(str(plan), is_plan=True))
        else:
            decision = await self.consult(await self._with_diff_in_place(state, tool_call))
        return decision.allowed

    async def _with_diff_in_place(self, state: ToolState, tool_call: Json) -> ToolState:
        """For an edit of one file, the state with real line numbers and context in its diff."""
        if state.kind is not ToolKind.EDIT or len(state.paths) != 1:
            return state
        diff_of_edit = self._dialect.diff_of_edit
        diff = await asyncio.to_thread(diff_of_edit, self._request, state.paths[0], tool_call)
        return replace(state, detail=diff or state.detail)

    def _is_within_grant(self, state: ToolState) -> bool:
        granted = self._context.read_only_tools
        if granted is None:
            return True
        if state.starts_subagent:
            return offers_subagents(self._context)
        granted_by_kind = {
            ToolKind.READ: granted.files,
            ToolKind.FETCH: granted.fetch,
            ToolKind.SEARCH: granted.search,
        }
        return granted_by_kind.get(state.kind, False)

    def _select(self, options: list[Json], *, allowed: bool) -> Json:
        """The reply that picks one of the agent's options.

        We only ever pick "once", since an agent that was told "always" would stop asking us.
        """
        kind = "allow_once" if allowed else "reject_once"
        # Some agents file a switch to approving everything under this kind as well.
        fitting = [each for each in options if each.get("kind") == kind and not _lasts(each)]
        if self.is_stopped or not fitting:
            return CANCELLED
        return {"outcome": {"outcome": "selected", "optionId": fitting[0]["optionId"]}}


def _lasts(option: Json) -> bool:
    """Whether the option's id or its label says that it holds for later tool calls too."""
    in_id = "always" in str(option["optionId"]).lower()
    return in_id or bool(_LASTING_LABEL.search(str(option.get("name", ""))))
