"""Makes a tool's schema one that every model's API takes. One that is refused fails the turn.

A schema only guides the model. The server checks the arguments itself, so a looser one is safe.
"""

from __future__ import annotations

import json
import re
from typing import Any

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]

MAX_SCHEMA_CHARS = 20_000
_MAX_PARTS = 2_000  # of a schema with its references written out, which can multiply them
_MAX_DEPTH = 20

_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic takes no other
_LISTS_OF_SCHEMAS = ("allOf", "anyOf", "oneOf")
_SINGLE_SCHEMAS = ("items", "additionalProperties")
_PLAIN_KEYWORDS = (
    *("type", "title", "description", "default", "enum", "const", "format", "pattern", "required"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)
_META_SCHEMA = Draft202012Validator(
    Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER
)

Schema = dict[str, Any]


class _TooLarge(Exception):
    pass


def portable_schema(schema: Schema) -> Schema | None:
    """None if it is too large, or has an argument with a name that some API refuses."""
    try:
        portable = _as_one_object(_Rewriter(schema).rewrite(schema))
    except _TooLarge:
        return None
    has_plain_names = all(map(_ARGUMENT_NAME.fullmatch, portable["properties"]))
    return portable if has_plain_names and len(json.dumps(portable)) <= MAX_SCHEMA_CHARS else None


class _Rewriter:
    """Writes out references, and keeps only the common keywords whose values are valid."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts = 0

    def rewrite(self, schema: object, within: tuple[str, ...] = (), depth: int = 0) -> Schema:
        """`within` has the references that are being written out."""
        self._parts += 1
        if self._parts > _MAX_PARTS:
            raise _TooLarge
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return {}
        reference = schema.get("$ref")
        if isinstance(reference, str) and reference not in within:
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            return self.rewrite(self._target(reference) | beside, (*within, reference), depth + 1)

        def inner(part: object) -> Schema:
            return self.rewrite(part, within, depth + 1)

        result: Schema = {}
        for key, value in schema.items():
            if key == "properties" and isinstance(value, dict):
                result[key] = {name: inner(part) for name, part in value.items()}
            elif key in _LISTS_OF_SCHEMAS and isinstance(value, list) and value:
                result[key] = list(map(inner, value))
            elif key == "additionalProperties" and isinstance(value, bool):
                if "patternProperties" not in schema:
                    result[key] = value
            elif key in _SINGLE_SCHEMAS:
                result[key] = inner(value)
            elif key in _PLAIN_KEYWORDS and _is_valid(key, value):
                result[key] = value
        if "array" in result.get("type", ""):
            result.setdefault("items", {})  # OpenAI refuses an array without them
        return result

    def _target(self, reference: str) -> Schema:
        """Empty for one that leads outside the schema, or nowhere."""
        start, *path = reference.split("/")
        target: object = self._root if start == "#" else None
        for step in path:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else {}


def _is_valid(keyword: str, value: object) -> bool:
    if keyword in ("title", "description"):  # the commonest, and the validator is slow
        return isinstance(value, str)
    try:
        json.dumps(value, allow_nan=False)
        return value != [] and bool(_META_SCHEMA.is_valid({keyword: value}))
    except (ValueError, OverflowError, RecursionError):  # from a number, or a pattern
        return False


def _as_one_object(schema: Schema) -> Schema:
    """No API takes alternatives at the top, so their arguments are offered side by side."""
    properties = dict(schema.get("properties", {}))
    required = list(schema.get("required", []))
    for keyword in _LISTS_OF_SCHEMAS:
        for part in map(_as_one_object, schema.get(keyword, [])):
            for name, argument in part["properties"].items():
                known = properties.setdefault(name, argument)
                if known != argument and keyword != "allOf":
                    properties[name] = {"anyOf": [known, argument]}
            if keyword == "allOf":
                required += part.get("required", [])
    result: Schema = {"type": "object", "properties": properties}
    if required := [name for name in dict.fromkeys(required) if name in properties]:
        result["required"] = required
    if "additionalProperties" in schema:
        result["additionalProperties"] = schema["additionalProperties"]
    return result
