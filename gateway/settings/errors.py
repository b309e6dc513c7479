"""The error that bad settings raise, and the wording of its problems."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.text import nearest

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails


class SettingsError(Exception):
    """Holds every problem that was found. Each starts with the variable or key that has it."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


@dataclass(frozen=True)
class InvalidValue:
    keys: tuple[str, ...]  # those that lead to the value, outermost first
    message: str


def suggest(word: str, valid: Iterable[str]) -> str:
    """List the valid names, after the one that was probably meant if there is one."""
    names = list(valid)
    listing = f"Valid: {', '.join(names)}."
    if guess := nearest(word, names):
        return f"Did you mean {guess}? {listing}"
    return listing


def invalid_values(error: ValidationError) -> list[InvalidValue]:
    """What pydantic found, in our words. Its own text quotes every input, secrets included."""
    return [InvalidValue(_keys(details), _message(details)) for details in error.errors()]


def _keys(details: ErrorDetails) -> tuple[str, ...]:
    """Leaves out positions in lists, and the marker that pydantic adds for a mapping's key."""
    return tuple(part for part in details["loc"] if isinstance(part, str) and part != "[key]")


def _message(details: ErrorDetails) -> str:
    match details["type"]:
        case "value_error":  # raised by one of our validators
            return str(details["ctx"]["error"])
        case "missing":
            return "is missing."
        case "dict_type" | "model_type":
            return "should hold `key: value` lines, indented below it."
        case "int_parsing":
            return f"{details['input']!r} is not a whole number. Use digits only."
        case "float_parsing":
            return f"{details['input']!r} is not a number. Write it as in 1250.50."
        case _ if details["loc"][-1:] == ("url",):  # it may hold a password
            return f"{details['msg'].removeprefix('Input ')}."
        case _:
            return f"{details['msg'].removeprefix('Input ')}, not {details['input']!r}."
