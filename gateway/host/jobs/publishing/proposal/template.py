"""Finds a repository's template for pull requests, where GitHub, Gitea or Forgejo would."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backends.beneath import read_beneath
from backends.text import clip, decode_text
from gateway.host.jobs.context import JobContext

_FOLDERS = (".forgejo", ".gitea", ".github", "", "docs")
_NAME = "pull_request_template"
_SUFFIXES = (".md", ".txt", "", ".yaml", ".yml")
_MAX_BYTES = 2**20
_MAX_CHARS = 8_000


def pull_request_template(context: JobContext) -> str | None:
    """This blocks, so run it in a thread."""
    root = context.workspace.root
    for path in _candidates(root):
        if not context.may_read(path):
            continue
        with suppress(OSError):  # such as a link, which may lead to a secret
            text = decode_text(read_beneath(root, path, _MAX_BYTES))
            if text and text.strip():
                return clip(context.masker.mask(text), _MAX_CHARS)
    return None


def _candidates(root: Path) -> Iterator[Path]:
    folders = [root / name for name in _FOLDERS]
    for folder in folders:
        for suffix in _SUFFIXES:
            yield from _named(folder, f"{_NAME}{suffix}")
    # A folder of templates offers a choice, which we make only where it is plain.
    for folder in folders:
        for collection in _named(folder, _NAME):
            templates = _entries(collection)
            yield from templates if len(templates) == 1 else _named(collection, "default.md")


def _named(folder: Path, name: str) -> list[Path]:
    """In any letter case."""
    return [path for path in _entries(folder) if path.name.lower() == name]


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except OSError:
        return []
