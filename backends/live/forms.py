"""An ACP agent's own questions, which arrive as a form."""

from __future__ import annotations

from backends.agents.spec import Json
from backends.live.acp_dialect import joined
from backends.types import Authorize, Question

_DECLINE = {"action": "decline"}


async def fill_form(params: Json, authorize: Authorize) -> Json:
    """One question for each field. An optional text field takes free answers to the one before."""
    schema = params.get("requestedSchema") or {}
    fields: dict[str, Json] = schema.get("properties") or {}
    if not fields or any(each.get("type") not in ("string", "array") for each in fields.values()):
        return _DECLINE
    answers: Json = {}
    names = list(fields)
    while names:
        field = fields[name := names.pop(0)]
        choices, free = _choices(field), name
        optional = names and names[0] not in (schema.get("required") or ())
        if choices and optional and not _choices(fields[names[0]]):
            free = names.pop(0)
        text = joined(params.get("message") or "", field.get("description") or "")
        decision = await authorize(Question(text, tuple(choices)))
        if not decision.allowed:
            return _DECLINE
        key = name if decision.text in choices else free
        value = choices.get(decision.text, decision.text)
        answers[key] = [value] if fields[key].get("type") == "array" else value
    return {"action": "accept", "content": answers}


def _choices(field: Json) -> dict[str, str]:
    """Each label, with the value that it stands for."""
    field = field.get("items") or field
    titled = field.get("oneOf") or field.get("anyOf") or ()
    plain = {str(value): value for value in field.get("enum") or ()}
    return plain | {str(each.get("title") or each["const"]): each["const"] for each in titled}
