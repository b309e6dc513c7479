"""Instruction files and rules, with the files that they import."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from backends.repository.documents import Document
from backends.repository.files import Repository
from backends.repository.source_folders import Folder

INSTRUCTION_FILES = (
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

# A fenced block of code, or a span of it.
_CODE = re.compile(r"^ {0,3}(```|~~~).*?^ {0,3}\1|`[^`\n]*`", re.DOTALL | re.MULTILINE)
# `@path`, though not in an e-mail address or a URL. A space in the path has a backslash before it.
_IMPORT = re.compile(r"(?<![\w@/])@((?:\\ |[^\s#\0])+)")
_CLOSING_PUNCTUATION = ".,;:!?)*_\"'"


@dataclass(frozen=True)
class Instruction:
    """The text of one file of instructions.

    Its `source` says where it was found, so that a CLI can name the sources that it loads by
    itself. That is one of `INSTRUCTION_FILES` or `RULE_FOLDERS`, perhaps after:

    - "nested ", for a file below the working directory;
    - "scoped ", for a rule that names the paths that it applies to;
    - "imports of ", for a file that one of these imports.
    """

    path: str  # from the working directory
    text: str
    source: str
    applies_to: str = ""  # a folder or globs; empty is everything
    is_standard: bool = True  # written so that any CLI that looks there would load it


@dataclass(frozen=True)
class _Candidate:
    """A place where there may be a file of instructions."""

    path: Path
    source: str
    only_in: str = ""  # the folder that it is limited to, if it is nested


@dataclass(frozen=True)
class _Importer:
    """A file whose imports have yet to be followed."""

    path: Path
    text: str
    depth: int  # how many imports led to it


def read_instructions(repository: Repository) -> list[Instruction]:
    """Reads them from the top of the repository down. Each file is followed by its imports."""
    found: list[Instruction] = []
    for candidate in _candidates(repository):
        document = repository.document(candidate.path)
        if document and document.body:
            instruction = _instruction(document, repository.name(candidate.path), candidate)
            found.append(instruction)
            found.extend(_imports(repository, candidate.path, instruction))
    return found


def _candidates(repository: Repository) -> Iterator[_Candidate]:
    for folder in repository.folders:
        yield from _candidates_in(repository, folder)
    for folder in repository.folders_below:
        for candidate in _candidates_in(repository, folder):
            only_in = f"{repository.name(folder.path)}/"
            yield _Candidate(candidate.path, f"nested {candidate.source}", only_in)


def _candidates_in(repository: Repository, folder: Folder) -> Iterator[_Candidate]:
    for source in folder.may_have(INSTRUCTION_FILES):
        yield _Candidate(folder.path / source, source)
    for source in folder.may_have(RULE_FOLDERS):
        for path in repository.markdown_below(folder.path / source):
            yield _Candidate(path, source)


def _instruction(document: Document, name: str, candidate: _Candidate) -> Instruction:
    globs = document.field("paths") or document.field("globs")
    source = candidate.source
    if globs and source in RULE_FOLDERS:
        source = f"scoped {source}"
    if globs and candidate.only_in:
        applies_to = f"{globs} in {candidate.only_in}"
    else:
        applies_to = globs or candidate.only_in
    return Instruction(name, document.body, source, applies_to, document.is_plain_utf8)


def _imports(repository: Repository, path: Path, instruction: Instruction) -> list[Instruction]:
    """Reads what the file at `path` imports, then what those files import, and so on."""
    source = f"imports of {instruction.source}"
    found: list[Instruction] = []
    seen = {path}
    waiting = deque([_Importer(path, instruction.text, depth=0)])
    while waiting:
        importer = waiting.popleft()
        if importer.depth == MAX_IMPORT_DEPTH:
            continue
        for imported in _imported_paths(importer):
            if len(found) == MAX_IMPORTS:
                return found
            if imported in seen:
                continue
            seen.add(imported)
            text = (repository.read(imported) or "").strip()
            if text:
                name = repository.name(imported)
                found.append(replace(instruction, path=name, text=text, source=source))
                waiting.append(_Importer(imported, text, importer.depth + 1))
    return found


def _imported_paths(importer: _Importer) -> Iterator[Path]:
    """Yields a path for each word after an `@` outside code. Many of them name no file."""
    prose = _CODE.sub("", importer.text)
    for word in _IMPORT.findall(prose):
        name = word.replace("\\ ", " ")
        name = name.replace("\\", "/")  # as written on Windows
        name = name.rstrip(_CLOSING_PUNCTUATION)
        yield Path(os.path.normpath(importer.path.parent / name))
