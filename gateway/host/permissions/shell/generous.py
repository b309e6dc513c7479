"""Finds whatever a command line might run. It errs towards too much, so it is for refusing only."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gateway.host.permissions.shell.grammar import SyntaxTree, syntax_tree, unescape_double_quoted
from gateway.host.permissions.shell.wrappers import (
    lines_in_arguments,
    may_run_other_text,
    wrapped_commands,
)

if TYPE_CHECKING:
    from tree_sitter import Node

# `possible_commands` gives redirections and assignments as if they were commands, with these as
# their programs.
OUTPUT = ">"
INPUT = "<"
ASSIGNMENT = "="

_MAX_NESTING = 4

_TEXT_NODES = ("string", "raw_string", "ansi_c_string", "concatenation", "word")
_NODES_THAT_ARE_NO_WORD = ("variable_assignment", "file_redirect", "herestring_redirect")
_COPIES_A_DESCRIPTOR = re.compile(r"\d*[<>]& *(?:\d+|-)(?:\s|$)")
_ONLY_READS = re.compile(r"\d*<(?!>)")
_IN_BACKTICKS = re.compile(r"`([^`]+)`")
_QUOTED_PIECE = re.compile(
    r"""\$?'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*+)"|\\(?P<escaped>.)""", re.DOTALL
)
# For reading a line without the grammar.
_COMMAND_SEPARATOR = re.compile(r"[;&|()`\n]")
_QUOTING_CHARACTER = re.compile(r"[\"'\\]")
_REDIRECTION_TARGET = re.compile(r"> *([^\s;&|<>()]+)")


def possible_commands(line: str, depth: int = 0) -> Iterator[list[str]]:
    """The argv of whatever the line might run, however nested.

    A redirection or an assignment is given too, as `OUTPUT`, `INPUT` or `ASSIGNMENT` with its
    target or value.
    """
    tree = syntax_tree(line.replace("\\\n", "").encode(errors="replace"))
    found = _Findings(tree)
    if not tree.is_sound or depth == _MAX_NESTING:
        found.add_rough_reading(line)
    yield from found.pseudo_commands

    inner_lines = set(found.in_backticks)
    for command in filter(None, found.commands):
        for argv in (command, *wrapped_commands(command)):
            yield argv
            inner_lines.update(lines_in_arguments(argv))
            if may_run_other_text(argv, line):
                inner_lines.update(found.texts)

    if depth < _MAX_NESTING:
        for inner_line in inner_lines - {line}:
            yield from possible_commands(inner_line, depth + 1)


class _Findings:
    """The commands and texts of one line, the last first. What is inside a string is not parsed."""

    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self.commands: list[list[str]] = []
        self.pseudo_commands: list[list[str]] = []
        self.in_backticks: list[str] = []
        self.texts: list[str] = []  # mere data, unless something on the line runs text
        pending = [tree.root]
        while pending:
            node = pending.pop()
            pending += node.children
            self._add(node)

    def add_rough_reading(self, line: str) -> None:
        """For where the grammar cannot be relied on: cut the line at anything like an operator."""
        for part in _COMMAND_SEPARATOR.split(line):
            self.commands.append(_QUOTING_CHARACTER.sub("", part).split())
        for target in _REDIRECTION_TARGET.findall(line):
            self.pseudo_commands.append([OUTPUT, _unquoted(target)])

    def _add(self, node: Node) -> None:
        if node.type == "command":
            self.commands.append(self._argv(node))
        elif node.type == "redirected_statement":
            self.commands.append(self._argv_around_redirection(node))
        elif node.type == "file_redirect":
            self._add_redirection(node)
        elif node.type == "variable_assignment":
            self.pseudo_commands.append([ASSIGNMENT, *self._words(node.named_children[1:])])
        elif node.type in ("heredoc_body", "expansion"):  # the grammar misses backticks in these
            text = self._tree.text(node)
            self.texts.append(text)
            if not self._is_quoted_here_document(node):
                self.in_backticks += _IN_BACKTICKS.findall(text)
        elif node.type in _TEXT_NODES:
            self.texts.append(_unquoted(self._tree.text(node)))

    def _add_redirection(self, node: Node) -> None:
        text = self._tree.text(node)
        target, *misplaced = self._words(node.children_by_field_name("destination")) or [""]
        if not _COPIES_A_DESCRIPTOR.match(text):
            self.pseudo_commands.append([INPUT if _ONLY_READS.match(text) else OUTPUT, target])
        if misplaced:  # the command's own arguments
            self.pseudo_commands.append([INPUT, *misplaced])

    def _is_quoted_here_document(self, body: Node) -> bool:
        """After `<<'EOF'`, the shell runs nothing that is in the text."""
        if body.type != "heredoc_body" or body.parent is None:
            return False
        starts = [node for node in body.parent.children if node.type == "heredoc_start"]
        return any(_QUOTING_CHARACTER.search(self._tree.text(start)) for start in starts)

    def _argv(self, command: Node) -> list[str]:
        words = [part for part in command.children if part.type not in _NODES_THAT_ARE_NO_WORD]
        return self._words(words)

    def _argv_around_redirection(self, statement: Node) -> list[str]:
        """In `git >log push`, the grammar gives `push` to the redirection. This gives it back."""
        body, *redirections = statement.children
        misplaced = []
        for redirection in redirections:
            misplaced += redirection.children_by_field_name("destination")[1:]
        if not misplaced:
            return []
        while body.type in ("list", "pipeline"):
            body = body.children[-1]
        if body.type != "command":
            return []
        return self._argv(body) + self._words(misplaced)

    def _words(self, nodes: list[Node]) -> list[str]:
        return [_unquoted(self._tree.text(node)) for node in nodes]


def _unquoted(source: str) -> str:
    def content(piece: re.Match[str]) -> str:
        if piece["double"]:
            return unescape_double_quoted(piece["double"])
        return piece["single"] or piece["escaped"] or ""

    return _QUOTED_PIECE.sub(content, source)
