"""Bash's grammar from tree-sitter, kept from crashing or stalling on any input."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# The grammar is quadratic on some errors.
_MAX_SECONDS = 0.2
_MAX_PIPES = 2000
_CHUNK_BYTES = 256  # the clock is checked before each
# Its scanner can crash the process on a character beyond ASCII, so it sees a letter instead.
_TO_ASCII = bytes(range(128)) + b"x" * 128
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\([$`"\\])')


@dataclass(frozen=True)
class SyntaxTree:
    source: bytes
    root: Node
    is_sound: bool  # all of the source was read, with no error

    def text(self, node: Node) -> str:
        """The node as it was written, and not as the grammar was shown it."""
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")


def syntax_tree(source: bytes) -> SyntaxTree:
    from tree_sitter import Parser

    parser = Parser(_bash())  # a new one, since threads cannot share a parser
    stages = source.translate(_TO_ASCII).split(b"|", _MAX_PIPES)
    shown = b"|".join(stages[:_MAX_PIPES])
    deadline = time.thread_time() + _MAX_SECONDS

    def in_time() -> bool:
        return time.thread_time() < deadline

    def read(offset: int, _point: object) -> bytes:
        """Once the time is up, the input seems to end."""
        return shown[offset : offset + _CHUNK_BYTES] if in_time() else b""

    root = parser.parse(read).root_node
    is_sound = in_time() and len(shown) == len(source) and not root.has_error
    return SyntaxTree(source, root, is_sound)


def unescape_double_quoted(content: str) -> str:
    """What the shell makes of the text between double quotes, expansions aside."""
    return _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", content)


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
