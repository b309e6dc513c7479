"""Reads a command line that is so simple that we know every word which the shell will see."""

from __future__ import annotations

import glob
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.host.permissions.shell.grammar import SyntaxTree, syntax_tree, unescape_double_quoted

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_CHARS = 10_000  # a longer line is never called simple
_SYSTEM_SHELL = re.compile(r"(?:(?:/usr|/usr/local|/opt/homebrew)?/bin/)?(?:ba|z|da)?sh")

# The kinds of node that a simple line is made of.
_GROUP_NODES = ("program", "list", "pipeline", "redirected_statement")
_OPERATOR_NODES = ("&&", "||", "|", ";")
_WORD_NODES = ("command_name", "word", "number", "string", "raw_string", "concatenation")
_ONE_LINE_NODES = ("command", "redirected_statement")

_BETWEEN_WORDS = re.compile(rb"[ \t]+")
_BETWEEN_COMMANDS = re.compile(rb"[ \t\n]*")
_WORD_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\[^\n]|\$(?=["|) ]))*+)"
    | \\(?P<escaped>[!-~])
    | (?P<bare>[\w@%+=:,./^~*?-]+)""",
    re.VERBOSE,
)
_HOME_OR_DEEP_GLOB = re.compile(r"(?:^|[=:])~|\*\*")
_ZSH_PREFIXES = ("=", "^")  # it expands `=program` and `^negated`
_REDIRECTION_TO_NO_FILE = re.compile(r"[12]?>&[12]|(?:[12]?>>?|<) ?/dev/null")
_REDIRECTION_TO_FILE = re.compile(r"(?:[12]?>>?|<) *(.+)")


@dataclass(frozen=True)
class Word:
    text: str
    pattern: str = ""  # in the syntax of `glob`, if the shell will expand the word


@dataclass(frozen=True)
class Script:
    """Simple commands joined by `&&`, `||`, `|` or `;`, with nothing computed."""

    commands: tuple[tuple[Word, ...], ...]
    redirected: tuple[Word, ...]  # the files that it reads or writes with `<` and `>`


class _NotSimpleError(Exception):
    pass


def parse_script(line: str) -> Script | None:
    """None unless we know every word that the shell will see. Sees through `bash -lc '…'`."""
    if len(line) > _MAX_CHARS or not line.replace("\n", "").replace("\t", "").isprintable():
        return None
    tree = syntax_tree(line.strip().encode())
    spans_the_line = tree.root.start_byte == 0 and tree.root.end_byte == len(tree.source)
    if not tree.is_sound or not spans_the_line:
        return None
    collector = _Collector(tree)
    try:
        collector.visit(tree.root)
    except (_NotSimpleError, RecursionError):
        return None
    if not collector.commands:
        return None
    script = Script(tuple(collector.commands), tuple(collector.redirected))
    inner_line = _line_given_to_a_shell(script)
    return script if inner_line is None else parse_script(inner_line)


def _line_given_to_a_shell(script: Script) -> str | None:
    """The `…` of a script that is nothing but `bash -c '…'`."""
    if len(script.commands) != 1 or script.redirected:
        return None
    match script.commands[0]:
        case [shell, Word("-c" | "-lc"), line]:
            if _SYSTEM_SHELL.fullmatch(shell.text) and not line.pattern:
                return line.text
    return None


class _Collector:
    """Gathers a tree's commands and redirections. Anything else raises `_NotSimpleError`."""

    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self.commands: list[tuple[Word, ...]] = []
        self.redirected: list[Word] = []

    def visit(self, node: Node) -> None:
        self._check_spacing(node)
        if node.type == "command":
            self._add_command(node)
            return
        for child in node.children:
            if child.type == "file_redirect":
                self._add_redirection(child)
            elif node.type in _GROUP_NODES and child.type in (*_GROUP_NODES, "command"):
                self.visit(child)
            elif child.type not in _OPERATOR_NODES:
                raise _NotSimpleError

    def _check_spacing(self, node: Node) -> None:
        """The grammar skips text that bash does not, so only white space may part the children."""
        spacing = _BETWEEN_WORDS if node.type in _ONE_LINE_NODES else _BETWEEN_COMMANDS
        position = node.start_byte
        for child in node.children:
            if position == node.start_byte:
                if child.start_byte != position:
                    raise _NotSimpleError
            elif not spacing.fullmatch(self._tree.source[position : child.start_byte]):
                raise _NotSimpleError
            position = child.end_byte
        if position != node.end_byte:
            raise _NotSimpleError

    def _add_command(self, node: Node) -> None:
        words = []
        for child in node.children:
            if child.type == "file_redirect":
                self._add_redirection(child)
            elif child.type in _WORD_NODES:
                words.append(_parse_word(self._tree.text(child)))
            else:
                raise _NotSimpleError
        if not words:
            return
        program = words[0]
        if program.pattern or "=" in program.text:
            raise _NotSimpleError
        self.commands.append(tuple(words))

    def _add_redirection(self, node: Node) -> None:
        text = self._tree.text(node)
        if _REDIRECTION_TO_NO_FILE.fullmatch(text):
            return
        to_file = _REDIRECTION_TO_FILE.fullmatch(text)
        if to_file is None:
            raise _NotSimpleError
        self.redirected.append(_parse_word(to_file[1]))


def _parse_word(source: str) -> Word:
    """Join a word's quoted, escaped and bare pieces, as the shell does."""
    if not source:
        raise _NotSimpleError
    text = ""
    pattern = ""
    has_wildcard = False
    position = 0
    while position < len(source):
        piece = _WORD_PIECE.match(source, position)
        if not piece or not piece.lastgroup:
            raise _NotSimpleError
        quoting = piece.lastgroup
        content = piece[quoting]
        if quoting == "double":
            content = unescape_double_quoted(content)
        if quoting == "bare":
            starts_the_word = not text
            if starts_the_word and content.startswith(_ZSH_PREFIXES):
                raise _NotSimpleError
            if _HOME_OR_DEEP_GLOB.search(content):
                raise _NotSimpleError
            if "*" in content or "?" in content:
                has_wildcard = True
            pattern += content
        else:
            pattern += glob.escape(content)
        text += content
        position = piece.end()
    return Word(text, pattern if has_wildcard else "")
