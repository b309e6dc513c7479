"""Holds what was read from an agent's JSON to the types that we declare for it."""

from __future__ import annotations

from dataclasses import is_dataclass, replace
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from backends.errors import error_result
from backends.text import well_formed
from backends.types import BackendEventResult, ErrorKind

_T = TypeVar("_T")
_MAX_NUMBER = 10**12  # of tokens or dollars; sums of these still fit the database
_hints = cache(get_type_hints)


def validated(record: _T) -> _T:
    """A dataclass with its text made storable. Raises one of `MISSHAPEN` if a field is wrong."""
    changes = {}
    for name, kind in _hints(type(record)).items():  # type: ignore[arg-type]
        value = getattr(record, name)
        if (mended := _field(name, value, kind)) != value:
            changes[name] = mended
    return replace(record, **changes) if changes else record  # type: ignore[type-var]


def validated_figures(figures: _T | None) -> _T | None:
    """Figures that make no sense are unknown, and no reason to lose the answer."""
    try:
        return figures and validated(figures)
    except (TypeError, ValueError):
        return None


def validated_result(result: BackendEventResult) -> BackendEventResult:
    usage, context = validated_figures(result.usage), validated_figures(result.context)
    return validated(replace(result, usage=usage, context=context))


def unreadable(agent: str, error: Exception) -> BackendEventResult:
    return error_result(
        f"{agent} printed output that we cannot read ({error!r}). "
        "Check its version against docs/backends.md.",
        ErrorKind.FAILED,
    )


def _field(name: str, value: object, kind: Any) -> object:
    if isinstance(value, tuple) and get_origin(kind) is tuple:
        return tuple(_field(name, each, get_args(kind)[0]) for each in value)
    fits = isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind))
    if not fits or (type(value) is bool and kind is not bool):
        raise TypeError(f"{name} is of type {type(value).__name__}")
    if isinstance(value, int | float) and not 0 <= value <= _MAX_NUMBER:
        raise ValueError(f"{name} is out of range")
    if type(value) is str:
        return well_formed(value)
    return validated(value) if is_dataclass(value) else value
