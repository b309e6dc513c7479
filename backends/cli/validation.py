"""Holds what was read from an agent's JSON to the types that we declare for it.

This does not use pydantic, which a CLI backend must not load, and which would check these
dataclasses only if the public types carried its settings.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin, get_type_hints

from backends.errors import error_result
from backends.text import well_formed
from backends.types import BackendEventResult, ErrorKind

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")
_MAX_NUMBER = 10**12  # of tokens or dollars; sums of these still fit the database
_field_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def validated(record: _Record) -> _Record:
    """A copy with its text made storable. A wrong field raises `TypeError` or `ValueError`."""
    fields = {
        name: _validated_field(name, getattr(record, name), declared)
        for name, declared in _field_types(type(record)).items()
    }
    return replace(record, **fields)


def validated_figures(figures: _Record | None) -> _Record | None:
    """Figures that make no sense count as unknown. They are no reason to lose the answer."""
    if figures is None:
        return None
    try:
        return validated(figures)
    except (TypeError, ValueError):
        return None


def validated_result(result: BackendEventResult) -> BackendEventResult:
    usage = validated_figures(result.usage)
    context = validated_figures(result.context)
    return validated(replace(result, usage=usage, context=context))


def unreadable_result(agent: str, error: Exception) -> BackendEventResult:
    return error_result(
        f"{agent} printed output that we cannot read ({error!r}). "
        "Check its version against docs/backends.md.",
        ErrorKind.FAILED,
    )


def _validated_field(name: str, value: object, declared: Any) -> object:
    if isinstance(value, tuple) and get_origin(declared) is tuple:
        item_type = get_args(declared)[0]
        return tuple(_validated_field(name, item, item_type) for item in value)
    if not _has_type(value, declared):
        raise TypeError(f"{name} is of type {type(value).__name__}")
    if isinstance(value, int | float) and not 0 <= value <= _MAX_NUMBER:
        raise ValueError(f"{name} is out of range")
    if type(value) is str:  # and not a `StrEnum`, which must stay one
        return well_formed(value)
    if is_dataclass(value) and not isinstance(value, type):
        return validated(value)
    return value


def _has_type(value: object, declared: Any) -> bool:
    """As `isinstance`, except that a bool is no number, and an int will do for a float."""
    if isinstance(value, declared):
        return declared is bool or not isinstance(value, bool)
    return type(value) is int and issubclass(float, declared)
