"""Takes refreshed tokens from the copy of a login, which an agent may have written."""

from backends.cli.records import Json


def with_fields(original: Json, copy: Json, *fields: str) -> Json:
    """The original, with each of these fields that both have, with the same sort of value."""
    return original | {
        field: copy[field]
        for field in fields
        if field in original and copy.get(field) and _is_same_sort(original[field], copy[field])
    }


def _is_same_sort(one: object, other: object) -> bool:
    return any(isinstance(one, sort) and isinstance(other, sort) for sort in (str, int | float))
