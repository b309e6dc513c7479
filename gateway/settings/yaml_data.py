"""Turns YAML into strings, lists and dicts, and checks its keys against a pydantic model.

It walks YAML's nodes and does not call `yaml.safe_load`, which would read `off` as false and
0123 as 83, drop a repeated key without a word, and forget the line numbers.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, get_args

import yaml
from pydantic import BaseModel

from backends.registry import canonical_name
from gateway.settings.errors import SettingsError, suggest

_LEADING_TABS = re.compile(r"^\t+", re.MULTILINE)
_WORDS_FOR_UNSET = ("", "~", "null")
_MERGE_KEY = "<<"


@dataclass(frozen=True)
class YamlData:
    value: object  # None if the text holds nothing
    problems: list[str]  # about keys; a key that is unknown is left out of `value`
    blank_keys: list[str]  # with their lines; `null` or `~` is not blank, nor is a bare section


def parse_yaml(text: str, model: type[BaseModel]) -> YamlData:
    """Spells each key as `model` does. Raises `SettingsError` if the text is not YAML."""
    converter = _Converter()
    try:
        root = yaml.compose(_indented_with_spaces(text), Loader=yaml.BaseLoader)
        value = converter.convert(root, model, path="")
    except yaml.MarkedYAMLError as error:
        raise SettingsError(_syntax_problem(error)) from None
    except (yaml.YAMLError, RecursionError):
        problem = "this is not YAML that can be read. Save it as UTF-8 text."
        raise SettingsError(*converter.problems, problem) from None
    return YamlData(value, converter.problems, converter.blank_keys)


def _indented_with_spaces(text: str) -> str:
    """YAML forbids tabs for indenting, but many editors insert them."""
    return _LEADING_TABS.sub(lambda tabs: tabs[0].expandtabs(4), text)


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = f"line {line}: {error.problem}."
    if "alias" in str(error):
        problem += " Put quotes round a value that starts with *."
    return problem


class _Converter:
    """Converts nodes, and collects the problems with their keys on the way.

    In its methods, `expected` is the type that the node should have: a model, a `dict[...]`, or
    anything else. `path` is the keys that lead to the node, each followed by a dot.
    """

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.blank_keys: list[str] = []

    def convert(self, node: yaml.Node | None, expected: Any, path: str) -> object:
        if node is None:
            return None
        if isinstance(node, yaml.ScalarNode):
            is_unset = not node.style and node.value.lower() in _WORDS_FOR_UNSET  # and unquoted
            return None if is_unset else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, None, path) for item in node.value]
        return self._convert_mapping(node, expected, path)

    def _convert_mapping(self, node: yaml.Node, expected: Any, path: str) -> dict[str, object]:
        field_types = _field_types(expected)
        inherited: dict[str, object] = {}
        own: dict[str, object] = {}
        for key_node, value_node in node.value:
            written_key = str(key_node.value)
            line = key_node.start_mark.line + 1
            if written_key == _MERGE_KEY:
                inherited = self._convert_bases(value_node, expected, path, line) | inherited
                continue

            key = _proper_spelling(written_key, field_types, path)
            if key is None:
                advice = suggest(written_key, field_types)
                self.problems.append(f"{path}{written_key} (line {line}): unknown key. {advice}")
                continue
            if key in own:
                self.problems.append(f"{path}{key} (line {line}): appears twice. Keep one.")

            value_type = field_types[key] if field_types else _dict_value_type(expected)
            value = self.convert(value_node, value_type, f"{path}{key}.")
            if value is None and _is_model(value_type):
                value = {}  # a section that is named, with nothing below it
            elif value is None and not value_node.value:
                self._note_blank(f"{path}{key} (line {line})", value_node)
            own[key] = value
        return inherited | {key: value for key, value in own.items() if value is not None}

    def _note_blank(self, key: str, node: yaml.Node) -> None:
        if node.tag.startswith("!"):
            self.problems.append(f"{key}: YAML takes a value that starts with ! for no value.")
        elif key not in self.blank_keys:
            self.blank_keys.append(key)

    def _convert_bases(
        self, node: yaml.Node, expected: Any, path: str, line: int
    ) -> dict[str, object]:
        """The keys that `<<: *base` or `<<: [*one, *other]` brings in. The earlier base wins."""
        bases = node.value if isinstance(node, yaml.SequenceNode) else [node]
        merged: dict[str, object] = {}
        for base in bases:
            values = self.convert(base, expected, path)
            if isinstance(values, dict):
                merged = values | merged
            else:
                self.problems.append(f"{path}{_MERGE_KEY} (line {line}): should name a mapping.")
        return merged


def _is_model(expected: Any) -> bool:
    return hasattr(expected, "model_fields")


def _field_types(expected: Any) -> dict[str, Any]:
    """A model's types by key. Empty for any other type, in which every key is allowed."""
    if not _is_model(expected):
        return {}
    return {field.alias or name: field.annotation for name, field in expected.model_fields.items()}


def _dict_value_type(expected: Any) -> Any:
    arguments = get_args(expected)
    return arguments[-1] if arguments else None


def _proper_spelling(key: str, field_types: dict[str, Any], path: str) -> str | None:
    """None if the model has no such field."""
    if path == "backends.":  # so that one backend under two of its names counts as a repeat
        return canonical_name(key)
    if not field_types:
        return key
    for name in field_types:
        if _letters_of(name) == _letters_of(key):
            return name
    return None


def _letters_of(key: str) -> str:
    """`modelTiers`, `model_tiers` and `Model-Tiers` are all the same key."""
    return re.sub(r"[-_ ]", "", key).lower()
