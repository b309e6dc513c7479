"""Instruction files and rules, with the files that they import."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from backends.repository.files import Folder, Repository

FILES = (
    "AGENTS.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    ".agents/AGENTS.md",
    ".claude/CLAUDE.md",
    ".github/copilot-instructions.md",
)
RULE_FOLDERS = (".agents/rules", ".claude/rules")
MAX_IMPORT_DEPTH = 5  # as in Claude Code
MAX_IMPORTS = 200  # of one instruction file, at all depths

_CODE = re.compile(r"^ {0,3}(```|~~~).*?^ {0,3}\1|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![\w@/])@((?:\\ |[^\s#\0])+)")


@dataclass(frozen=True)
class Instruction:
    path: str  # from the working directory
    text: str
    # One of `FILES` or `RULE_FOLDERS`. Before that stands "nested " for a file below the working
    # directory, "scoped " for a rule that names its paths, and "imports of " for what one imports.
    source: str
    applies_to: str = ""  # a folder or globs; empty is everything
    is_standard: bool = True  # written so that any CLI that looks there would load it


def read_instructions(repository: Repository) -> list[Instruction]:
    found: list[Instruction] = []
    for path, source, folder in _candidates(repository):
        document = repository.document(path)
        if not document or not document.body:
            continue
        globs = document.text("paths") or document.text("globs")
        if globs and source in RULE_FOLDERS:
            source = f"scoped {source}"
        applies_to = f"{globs} in {folder}" if globs and folder else globs or folder
        name = repository.name(path)
        instruction = Instruction(name, document.body, source, applies_to, document.is_plain)
        found += [instruction, *_imports(repository, path, instruction)]
    return found


def _candidates(repository: Repository) -> Iterator[tuple[Path, str, str]]:
    """Each file, its source, and the folder that it is limited to."""
    for folder in repository.folders:
        for path, source in _files_of(repository, folder):
            yield path, source, ""
    for folder in repository.folders_below:
        for path, source in _files_of(repository, folder):
            yield path, f"nested {source}", f"{repository.name(folder.path)}/"


def _files_of(repository: Repository, folder: Folder) -> Iterator[tuple[Path, str]]:
    for source in folder.may_have(FILES):
        yield folder.path / source, source
    for source in folder.may_have(RULE_FOLDERS):
        for path in repository.markdown_below(folder.path / source):
            yield path, source


def _imports(repository: Repository, path: Path, importer: Instruction) -> list[Instruction]:
    source = f"imports of {importer.source}"
    found: list[Instruction] = []
    seen = {path}
    waiting = [(path, importer.text, 0)]
    while waiting:
        parent, parent_text, depth = waiting.pop(0)
        for target in _named_in(parent_text, parent.parent):
            if target in seen or len(found) == MAX_IMPORTS:
                continue
            seen.add(target)
            text = (repository.read(target) or "").strip()
            if not text:
                continue
            found.append(replace(importer, path=repository.name(target), text=text, source=source))
            if depth + 1 < MAX_IMPORT_DEPTH:
                waiting.append((target, text, depth + 1))
    return found


def _named_in(text: str, folder: Path) -> Iterator[Path]:
    """The paths after `@`, outside code. Most other words after one name no file."""
    for word in _IMPORT.findall(_CODE.sub("", text)):
        name = word.replace("\\ ", " ").replace("\\", "/").rstrip(".,;:!?)*_\"'")
        yield Path(os.path.normpath(folder / name))
