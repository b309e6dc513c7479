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
_GROUP_NODES = ("program", "list", "pipeline", "redirected_statement", "subshell")
_OPERATOR_NODES = ("&&", "||", "|", ";", "(", ")")
_WORD_NODES = ("command_name", "word", "number", "string", "raw_string", "concatenation")

_BETWEEN_WORDS = re.compile(rb"[ \t]+(?:\\\n[ \t]*)?")
_BETWEEN_COMMANDS = re.compile(rb"[ \t\n]*")
_AROUND_AN_OPERATOR = re.compile(rb"[ \t\n]*(?:[ \t]\\\n[ \t]*)?")
_SPACING = {
    "command": _BETWEEN_WORDS,
    "redirected_statement": _BETWEEN_WORDS,
    "list": _AROUND_AN_OPERATOR,
    "pipeline": _AROUND_AN_OPERATOR,
}
_WORD_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\[^\n]|\$(?=["|) ]))*+)"
    | \\(?P<escaped>[!-~])
    | (?P<literal>\{\w*\}|^!$)
    | (?P<bare>[\w@%+=:,./^~*?-]+)""",
    re.VERBOSE,
)
_HOME_OR_DEEP_GLOB = re.compile(r"(?:^|[=:])~|\*\*")
_ZSH_PREFIXES = ("=", "^")  # it expands `=program` and `^negated`
_REDIRECTION_TO_NO_FILE = re.compile(r"[12]?>&[12]|(?:[12&]?>>?|<) ?/dev/null")
_REDIRECTION_TO_FILE = re.compile(r"(?P<operator>[12]?>>?|<) *(?P<file>.+)")
_TEST_IN_BRACKETS = re.compile(r"\[ ((?:! )?-\w) (\S+) \]")
_STARTS_WITH_CD = re.compile(r"""cd +(?:[\w./-]+|"[\w ./-]+"|'[\w ./-]+') *(?:&&|;|\n)""")
# What these hold is no secret, and `echo` only prints it.
_PLAIN_VARIABLE = re.compile(r"\$(?:\?|(?:HOME|PATH|PWD|SHELL|USER|VIRTUAL_ENV)\b)(?![\[(:])")
# How agents write a commit message. Old shells look for quotes and brackets even in such a text.
_QUOTED_HERE_DOCUMENT = re.compile(
    r"""
    "\$\( cat [ ] << '(?P<end>\w+)' \n
    (?P<text> (?: (?!(?P=end)) [^$`\\"\n]* \n )+ )
    (?P=end) \n [ ]* \)"
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Word:
    text: str
    pattern: str = ""  # in the syntax of `glob`, if the shell will expand the word


@dataclass(frozen=True)
class Script:
    """Simple commands joined by `&&`, `||`, `|` or `;`, with nothing computed.

    `A=b make` is given as `env A=b make`, and `[ -f a ]` as `test -f a`.
    """

    commands: tuple[tuple[Word, ...], ...]
    inputs: tuple[Word, ...]  # the files that it reads with `<`
    outputs: tuple[Word, ...]  # and those that it writes with `>`
    starts_with_cd: bool  # in the shell itself, and before all else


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
    script = Script(
        tuple(collector.commands),
        tuple(collector.inputs),
        tuple(collector.outputs),
        starts_with_cd=bool(_STARTS_WITH_CD.match(line.strip())),
    )
    inner_line = _line_given_to_a_shell(script)
    return script if inner_line is None else parse_script(inner_line)


def _line_given_to_a_shell(script: Script) -> str | None:
    """The `…` of a script that is nothing but `bash -c '…'`."""
    if len(script.commands) != 1 or script.inputs or script.outputs:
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
        self.inputs: list[Word] = []
        self.outputs: list[Word] = []

    def visit(self, node: Node) -> None:
        self._check_spacing(node)
        if node.type == "subshell" and self._tree.text(node).startswith("(("):  # arithmetic
            raise _NotSimpleError
        if node.type == "command":
            self._add_command(node)
            return
        for child in node.children:
            if child.type == "file_redirect":
                self._add_redirection(child)
            elif node.type in _GROUP_NODES and child.type in (*_GROUP_NODES, "command"):
                self.visit(child)
            elif child.type == "test_command":
                self._add_test(child)
            elif child.type not in _OPERATOR_NODES and not self._is_comment(child):
                raise _NotSimpleError

    def _is_comment(self, node: Node) -> bool:
        """To the shell, a `#` begins a comment only at the start of a word."""
        before = self._tree.source[: node.start_byte][-1:]
        return node.type == "comment" and not before.strip() and "\\" not in self._tree.text(node)

    def _check_spacing(self, node: Node) -> None:
        """The grammar skips text that bash does not, so only white space may part the children."""
        spacing = _SPACING.get(node.type, _BETWEEN_COMMANDS)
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
        assignments = []
        words: list[Word] = []
        for child in node.children:
            source = self._tree.text(child)
            if child.type == "file_redirect":
                self._add_redirection(child)
            elif child.type == "variable_assignment" and not words:
                assignments.append(_parse_word(source))
            elif words[:1] == [Word("echo")] and _PLAIN_VARIABLE.search(source):
                words.append(_parse_echoed_word(source))
            elif child.type in _WORD_NODES:
                words.append(_parse_word(source))
            else:
                raise _NotSimpleError
        if not words:
            if assignments:
                raise _NotSimpleError
            return
        program = words[0]
        if program.pattern or "=" in program.text or program.text == "!":
            raise _NotSimpleError
        if assignments:
            words = [Word("env"), *assignments, *words]
        self.commands.append(tuple(words))

    def _add_test(self, node: Node) -> None:
        test = _TEST_IN_BRACKETS.fullmatch(self._tree.text(node))
        if test is None:
            raise _NotSimpleError
        self.commands.append(tuple(map(_parse_word, ["test", *test[1].split(), test[2]])))

    def _add_redirection(self, node: Node) -> None:
        text = self._tree.text(node)
        if _REDIRECTION_TO_NO_FILE.fullmatch(text):
            return
        to_file = _REDIRECTION_TO_FILE.fullmatch(text)
        if to_file is None:
            raise _NotSimpleError
        files = self.inputs if to_file["operator"] == "<" else self.outputs
        files.append(_parse_word(to_file["file"]))


def _parse_echoed_word(source: str) -> Word:
    """A word with a plain variable in it. It is kept as it was written."""
    if _parse_word(_PLAIN_VARIABLE.sub("x", source)).pattern:
        raise _NotSimpleError
    return Word(source)


def _parse_word(source: str) -> Word:
    """Join a word's quoted, escaped and bare pieces, as the shell does."""
    if not source:
        raise _NotSimpleError
    if here_document := _QUOTED_HERE_DOCUMENT.fullmatch(source):
        return Word(here_document["text"].rstrip("\n"))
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
