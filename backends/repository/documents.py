"""The content of a repository's files: their text, and the front matter of Markdown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from backends.text import decode_text

# Every call reads the same files, and decoding and parsing them is most of what that costs.
_REMEMBERED_FILES = 256
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):(.*?)(?=^[\w-]+:|\Z)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class TextFile:
    text: str
    is_plain_utf8: bool  # with no byte order mark, which is all that some CLIs can read


@dataclass(frozen=True)
class Document:
    """A Markdown file, with the fields of its front matter apart from its body."""

    fields: Mapping[str, object]
    body: str
    is_plain_utf8: bool

    def field(self, name: str) -> str:
        """Returns a field as one line, empty if it is absent. A list is joined by commas."""
        value = self.fields.get(name)
        items = value if isinstance(value, list) else [value]
        text = ", ".join(str(item) for item in items if isinstance(item, str | int | float))
        return " ".join(text.split())


@lru_cache(_REMEMBERED_FILES)
def decode_file(data: bytes) -> TextFile | None:
    """Returns None if the data is not text."""
    text = decode_text(data)
    if text is None:
        return None
    return TextFile(text.replace("\r\n", "\n"), is_plain_utf8=text.encode() == data)


def parse_document(file: TextFile) -> Document:
    front_matter = _FRONT_MATTER.match(file.text)
    if front_matter is None:
        return Document({}, file.text.strip(), file.is_plain_utf8)
    body = file.text[front_matter.end() :].strip()
    return Document(_parse_fields(front_matter[1]), body, file.is_plain_utf8)


@lru_cache(_REMEMBERED_FILES)
def _parse_fields(front_matter: str) -> Mapping[str, object]:
    """Parses each field by itself, and keeps one that is not valid YAML as it was written.

    Agents accept `description: Use when: ...`, so people write it, though YAML does not allow it.
    """
    import yaml  # slow to import, and many repositories have no front matter

    fields: dict[str, object] = {}
    for field in _FIELD.finditer(front_matter):
        name, written = field.groups()
        try:
            fields[name] = yaml.safe_load(field.group())[name]
        except (yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError):
            fields[name] = written.strip()
    return fields
