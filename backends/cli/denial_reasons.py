"""Tells an agent a person's reason for a denial, where its protocol has no field for one."""

from __future__ import annotations

from backends.text import clip, paragraphs
from backends.types import Authorize, Decision, PermissionOption, Question, ToolState

_SUBJECT_CHARS = 300
_PUT_OFF = (
    "What you asked for after that was refused only so that you would read this first. "
    "Ask again if you still need it."
)


def explain_denial(subject: ToolState | Question, decision: Decision) -> str:
    """A message for the agent, which says what was denied and why."""
    if isinstance(subject, ToolState):
        asked = subject.command or f"{subject.name} {', '.join(subject.paths)}".strip()
    else:
        asked = "your plan" if subject.is_plan else subject.text
    return (
        f"The team denied this: {clip(asked, _SUBJECT_CHARS)}\n{decision.text}\n"
        "Go on with the request in the light of that."
    )


class UnheardReasons:
    """Keeps the reasons for an agent that can hear them only in its next prompt."""

    def __init__(self, authorize: Authorize) -> None:
        self._authorize = authorize
        self._explanations: list[str] = []
        self._has_put_off = False

    async def authorize(self, subject: ToolState | Question) -> Decision:
        """Asks, and keeps any reason. While one is kept, all is denied, so the prompt ends soon."""
        if self._explanations:
            self._has_put_off = True
            return Decision(PermissionOption.DENY)
        decision = await self._authorize(subject)
        if decision.has_reason:
            self._explanations.append(explain_denial(subject, decision))
        return decision

    def take(self) -> str:
        """The text for the next prompt, after which the reasons are forgotten. Empty if none."""
        text = paragraphs(*self._explanations, _PUT_OFF if self._has_put_off else "")
        self._explanations.clear()
        self._has_put_off = False
        return text
