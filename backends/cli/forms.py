"""Puts an agent's questions to people. A form becomes one question for each of its fields."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

from backends.cli.records import Json
from backends.text import paragraphs
from backends.types import Authorize, Question

MAX_ATTEMPTS = 3  # at one field
SEVERAL_HINT = "To give several, reply with commas between them."
_SKIP = "Skip"
_YES_OR_NO = {"Yes": True, "No": False}
_TYPES = ("string", "boolean", "integer", "number", "array")
_FORMATS = {
    "email": (r"[^@\s]+@[^@\s]+", "an email address"),
    "uri": (r"[A-Za-z][\w+.-]*:\S+", "a whole URL"),
    "date": (r"\d{4}-\d\d-\d\d", "a date such as 2026-01-31"),
    "date-time": (
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
        "a time such as 2026-01-31T09:30:00Z",
    ),
}


class _DeclinedError(Exception):
    """The form will not be filled in."""


class _MisfitError(Exception):
    """An answer does not fit its field. The message says what would."""


@dataclass(frozen=True)
class _Field:
    name: str
    schema: Json
    required: bool = True
    other: str = ""  # the field that takes an answer which is none of this one's choices


def question_with_options(text: str, options: list[Json] | None) -> Question:
    """An agent's question. Each option has a `label`, and may have a `description`."""
    options = options or []
    descriptions = tuple(str(option.get("description") or "") for option in options)
    choices = tuple(option["label"] for option in options)
    return Question(text, choices, descriptions=descriptions if any(descriptions) else ())


async def fill_form(params: Json, authorize: Authorize) -> Json:
    """The reply to an `elicitation/create` request with these parameters."""
    message = str(params.get("message") or "")
    try:
        if params.get("mode") == "url":
            await _confirm_visit(message, str(params.get("url")), authorize)
            return {"action": "accept"}
        fields = _fields(params.get("requestedSchema") or {})
        if not fields:
            await _confirm(message, authorize)
        content: Json = {}
        for field in fields:
            text = _wording(message, field, is_alone=len(fields) == 1)
            content |= await _ask(text, field, authorize)
    except _DeclinedError:
        return {"action": "decline"}
    return {"action": "accept", "content": content}


async def _confirm(text: str, authorize: Authorize) -> None:
    answer = await _ask(text, _Field("agreed", {"type": "boolean"}), authorize)
    if not answer["agreed"]:
        raise _DeclinedError


async def _confirm_visit(message: str, url: str, authorize: Authorize) -> None:
    if not re.fullmatch(r"https?://[^\s`]+", url):
        raise _DeclinedError
    # As code, so that chat neither previews the page nor shows it under another name.
    await _confirm(f"{message}\n\nWill you open this page?\n`{url}`".strip(), authorize)


async def _ask(text: str, field: _Field, authorize: Authorize) -> Json:
    """Ask until the answer fits, and return what it adds to the form's content."""
    choices = _choices(field.schema)
    buttons = list(choices) or _default_as_buttons(field.schema)
    may_skip = not field.required and not field.other and _SKIP not in choices
    if may_skip:
        buttons.append(_SKIP)
    described = _descriptions(field.schema)
    options = [{"label": label, "description": described.get(label)} for label in buttons]
    complaint = ""
    for _ in range(MAX_ATTEMPTS):
        decision = await authorize(question_with_options(complaint + text, options))
        if not decision.allowed:
            break
        answer = decision.text.strip()
        if may_skip and answer.casefold() == _SKIP.casefold():
            return {}
        try:
            return {field.name: _value(answer, field.schema)}
        except _MisfitError as misfit:
            if field.other:
                return {field.other: answer}
            complaint = f"That answer does not fit. {misfit}\n\n"
    raise _DeclinedError


def _default_as_buttons(schema: Json) -> list[str]:
    default = schema.get("default")
    if isinstance(default, str | int | float) and default != "":
        return [str(default)]
    return []


def _fields(form: Json) -> list[_Field]:
    """The fields to ask about. A form that requires one of an unknown type is declined."""
    required = form.get("required") or ()
    fields: list[_Field] = []
    for name, schema in (form.get("properties") or {}).items():
        field = _Field(name, schema, name in required)
        if _type(schema) not in _TYPES:
            if field.required:
                raise _DeclinedError
        elif fields and _choices(fields[-1].schema) and _is_for_other_answers(field):
            fields[-1] = replace(fields[-1], other=name)
        else:
            fields.append(field)
    return fields


def _is_for_other_answers(field: _Field) -> bool:
    """Whether it is the "Other" field that agents put after a question's choices.

    It needs no question of its own, since a card takes a typed answer as well as a choice.
    """
    label = str(field.schema.get("title") or field.name)
    is_text = _type(field.schema) == "string" and not _choices(field.schema)
    return is_text and not field.required and label.casefold() == "other"


def _wording(message: str, field: _Field, *, is_alone: bool) -> str:
    """The text of the question for one field."""
    title = field.schema.get("title") or field.name
    description = field.schema.get("description")
    if is_alone and field.other:  # an agent's question, which is the message
        about = str(description or "")
    elif description:
        about = f"{title}: {description}"
    else:
        about = str(title)
    is_list = _type(field.schema) == "array"
    hint = SEVERAL_HINT if is_list else ""
    return paragraphs(message, about, hint)


def _type(schema: Json) -> str:
    declared = schema.get("type") or "string"
    if not isinstance(declared, list):
        return str(declared)
    besides_null = [each for each in declared if each != "null"]
    return str(besides_null[0]) if besides_null else "null"


def _choices(schema: Json) -> Json:
    """Each label, with the value that it stands for."""
    schema = schema.get("items") or schema
    if _type(schema) == "boolean":
        return _YES_OR_NO
    values = schema.get("enum") or []
    labels = schema.get("enumNames") or values
    choices = {str(label): value for label, value in zip(labels, values, strict=False)}
    return choices | {label: option["const"] for label, option in _titled_options(schema).items()}


def _descriptions(schema: Json) -> Json:
    """The description of each choice, by its label."""
    options = _titled_options(schema.get("items") or schema)
    return {label: option.get("description") for label, option in options.items()}


def _titled_options(schema: Json) -> dict[str, Json]:
    options = schema.get("oneOf") or schema.get("anyOf") or ()
    return {str(each.get("title") or each["const"]): each for each in options if "const" in each}


def _value(answer: str, schema: Json) -> object:
    """The answer as the field's type. Raises `_MisfitError` if it does not fit."""
    if _type(schema) == "array":
        return _list(answer, schema)
    if choices := _choices(schema):
        return _chosen(answer, choices)
    if _type(schema) in ("integer", "number"):
        return _number(answer, schema)
    _check_range(len(answer), schema.get("minLength"), schema.get("maxLength"), " characters")
    if schema.get("format") in _FORMATS:
        pattern, example = _FORMATS[schema["format"]]
        if not re.fullmatch(pattern, answer):
            raise _MisfitError(f"Give {example}.")
    return answer


def _list(answer: str, schema: Json) -> list[object]:
    # A label may itself hold a comma.
    parts = [answer] if answer in _choices(schema) else re.split(r"[,\n]", answer)
    answers = dict.fromkeys(part.strip() for part in parts if part.strip())
    values = [_value(each, schema.get("items") or {}) for each in answers]
    _check_range(len(values), schema.get("minItems"), schema.get("maxItems"), " of them")
    return values


def _chosen(answer: str, choices: Json) -> object:
    if answer in choices:
        return choices[answer]
    for label, value in choices.items():
        if answer.casefold() in (label.casefold(), str(value).casefold()):
            return value
    raise _MisfitError(f"Choose from: {', '.join(choices)}.")


def _number(answer: str, schema: Json) -> int | float:
    try:
        number = float(answer)
    except ValueError:
        number = math.nan
    if _type(schema) == "integer" and not number.is_integer():
        raise _MisfitError("Give a whole number.")
    if not math.isfinite(number):
        raise _MisfitError("Give a number.")
    _check_range(number, schema.get("minimum"), schema.get("maximum"))
    if re.fullmatch(r"[+-]?\d+", answer):
        return int(answer)  # a float would round a long one
    return int(number) if number.is_integer() else number


def _check_range(amount: float, least: float | None, most: float | None, unit: str = "") -> None:
    if least is not None and amount < least:
        raise _MisfitError(f"Give at least {least}{unit}.")
    if most is not None and amount > most:
        raise _MisfitError(f"Give at most {most}{unit}.")
