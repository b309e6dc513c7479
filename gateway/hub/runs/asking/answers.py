"""The ways to answer a card, each with what the agent is told and what the card then says."""

from __future__ import annotations

from dataclasses import dataclass

from backends.types import Decision, PermissionOption
from gateway.masking import Masker
from gateway.model.chat import Person
from gateway.model.connections import HostGrant
from gateway.text import duration, one_line

BUTTON_FOOTERS = {
    PermissionOption.ALLOW: "Allowed by {name}",
    PermissionOption.ALLOW_CONVERSATION: "Allowed for this conversation by {name}",
    PermissionOption.DENY: "Denied by {name}",
}
_QUOTED_CHARS = 120


@dataclass(frozen=True)
class Answer:
    decision: Decision  # for the agent
    footer: str  # for the card, in place of its buttons
    person: Person | None = None
    directs: bool = False  # it tells the agent what to do, and does not merely allow or deny
    always_allows: HostGrant | None = None


def by_button(person: Person, option: PermissionOption) -> Answer:
    footer = BUTTON_FOOTERS[option].format(name=_name_on_card(person))
    told_to_agent = footer if option is PermissionOption.DENY else ""
    return Answer(Decision(option, told_to_agent, _name_in_audit(person)), footer, person)


def always(admin: Person, grant: HostGrant) -> Answer:
    """`Always allow`. The conversation gets no grant of its own, so `!hosts remove` ends it."""
    decision = Decision(PermissionOption.ALLOW, by=f"{_name_in_audit(admin)}, always")
    footer = f"Always allowed by {_name_on_card(admin)}"
    return Answer(decision, footer, admin, always_allows=grant)


def in_words(person: Person, words: str, masker: Masker, *, is_question: bool) -> Answer:
    """Words answer a question. To a plan they say what to change, so they reject it."""
    option = PermissionOption.ALLOW if is_question else PermissionOption.DENY
    footer = f"{_name_on_card(person)} answered: {one_line(masker.mask(words), _QUOTED_CHARS)}"
    decision = Decision(option, words, _name_in_audit(person), has_reason=not is_question)
    return Answer(decision, footer, person, directs=True)


def denial(person: Person, reason: str, masker: Masker) -> Answer:
    bare = by_button(person, PermissionOption.DENY)
    if not reason:
        return bare
    told_to_agent = f"{bare.footer}: {reason}"
    decision = Decision(PermissionOption.DENY, told_to_agent, bare.decision.by, has_reason=True)
    footer = f"{bare.footer}: {one_line(masker.mask(reason), _QUOTED_CHARS)}"
    return Answer(decision, footer, person, directs=True)


def expiry(seconds: float) -> Answer:
    why = f"nobody answered within {duration(seconds)}"
    return Answer(Decision(PermissionOption.DENY, why, by="timeout"), f"Denied: {why}.")


def _name_on_card(person: Person) -> str:
    return one_line(person.name, 60)


def _name_in_audit(person: Person) -> str:
    return f"{person.name} ({person.id})"
