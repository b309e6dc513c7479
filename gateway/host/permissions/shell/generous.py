"""Finds whatever a command line might run. It errs towards too much, so it is for refusing only."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gateway.host.permissions.shell.grammar import SyntaxTree, syntax_tree, unescape_double_quoted

if TYPE_CHECKING:
    from tree_sitter import Node

REDIRECTION = ">"  # stands where the program would, in the entry for a redirection

_MAX_NESTING = 4
_MAX_WRAPPER_WORDS = 64  # how far into a wrapper's arguments the wrapped command is looked for

_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
# Programs that may run a string as a command line.
_RUNS_TEXT = _SHELLS | {"eval", "source", "su", "ssh", "watch", "trap", "env", "flock", "script"}
# Programs that may run some of their arguments as a command.
_WRAPPERS = _RUNS_TEXT | {
    "builtin",
    "busybox",
    "command",
    "coproc",
    "doas",
    "exec",
    "find",
    "ionice",
    "nice",
    "nohup",
    "npx",
    "parallel",
    "setsid",
    "stdbuf",
    "sudo",
    "time",
    "timeout",
    "uv",
    "uvx",
    "xargs",
}

_TEXT_NODES = ("string", "raw_string", "ansi_c_string", "concatenation", "word")
_NODES_THAT_ARE_NO_WORD = ("variable_assignment", "file_redirect", "herestring_redirect")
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

    A redirection or an assignment is given too, as `REDIRECTION` with its target last.
    """
    tree = syntax_tree(line.replace("\\\n", "").encode(errors="replace"))
    found = _Findings(tree)
    if not tree.is_sound or depth == _MAX_NESTING:
        found.add_rough_reading(line)
    yield from found.redirections

    runs_text = False
    for command in found.commands:
        for argv in _with_wrapped_commands(command):
            if os.path.basename(argv[0]) in _RUNS_TEXT:
                runs_text = True
            yield argv

    if depth < _MAX_NESTING:
        inner_lines = set(found.in_backticks)
        if runs_text:
            inner_lines.update(found.texts)
        for inner_line in inner_lines - {line}:
            yield from possible_commands(inner_line, depth + 1)


class _Findings:
    """What there is on one line, last first, without looking into its strings."""

    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self.commands: list[list[str]] = []
        self.redirections: list[list[str]] = []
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
            self.redirections.append([REDIRECTION, _unquoted(target)])

    def _add(self, node: Node) -> None:
        if node.type == "command":
            self.commands.append(self._argv(node))
        elif node.type == "redirected_statement":
            self.commands.append(self._argv_around_redirection(node))
        elif node.type in ("file_redirect", "variable_assignment"):
            self.redirections.append([REDIRECTION, *self._words(node.named_children)])
        elif node.type in ("heredoc_body", "expansion"):  # the grammar misses backticks in these
            text = self._tree.text(node)
            self.in_backticks += _IN_BACKTICKS.findall(text)
            self.texts.append(text)
        elif node.type in _TEXT_NODES:
            self.texts.append(_unquoted(self._tree.text(node)))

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


def _with_wrapped_commands(argv: list[str]) -> list[list[str]]:
    """The command itself and, for a wrapper such as `sudo`, each tail that it might run."""
    if not argv:
        return []
    if os.path.basename(argv[0]) not in _WRAPPERS:
        return [argv]
    return [argv[start:] for start in range(min(len(argv), _MAX_WRAPPER_WORDS))]


def _unquoted(source: str) -> str:
    def content(piece: re.Match[str]) -> str:
        if piece["double"]:
            return unescape_double_quoted(piece["double"])
        return piece["single"] or piece["escaped"] or ""

    return _QUOTED_PIECE.sub(content, source)
