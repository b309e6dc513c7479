"""Reads a shell command line: exactly where it is simple, and generously where it is not."""

from __future__ import annotations

import glob
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MAX_EXACT = 10_000  # characters; a longer line is never called simple
_MAX_NESTING = 4
# The grammar is quadratic on some errors, and runs on the event loop.
_MAX_SECONDS = 0.2
_MAX_PIPES = 2000
# Its scanner can crash the process on a character beyond ASCII, so it sees a letter instead.
_TO_ASCII = bytes(range(128)) + b"x" * 128
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_SYSTEM_SHELL = re.compile(r"(?:(?:/usr|/usr/local|/opt/homebrew)?/bin/)?(?:ba|z|da)?sh")
_RUNS_TEXT = {*_SHELLS, "eval", "source", "su", "ssh", "watch", "trap", "env", "flock", "script"}
_RUNS_ARGUMENTS = _RUNS_TEXT | {
    *("sudo", "doas", "command", "builtin", "exec", "time", "timeout", "nice", "ionice", "nohup"),
    *("setsid", "stdbuf", "xargs", "find", "parallel", "busybox", "coproc", "npx", "uv", "uvx"),
}

_GROUPS = ("program", "list", "pipeline", "redirected_statement")
_OPERATORS = ("&&", "||", "|", ";")
_WORDS = ("command_name", "word", "number", "string", "raw_string", "concatenation")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\[^\n]|\$(?=["|) ]))*+)"
    | \\(?P<escaped>[!-~])
    | (?P<bare>[\w@%+=:,./^~*?-]+)""",
    re.VERBOSE,
)
_NO_FILE = re.compile(r"[12]?>&[12]|(?:[12]?>>?|<) ?/dev/null")
_TO_FILE = re.compile(r"(?:[12]?>>?|<) *(.+)")


@dataclass(frozen=True)
class Word:
    text: str
    pattern: str = ""  # in the syntax of `glob`, if the shell will expand the word


@dataclass(frozen=True)
class Script:
    """Simple commands joined by `&&`, `||`, `|` or `;`, with nothing computed."""

    commands: tuple[tuple[Word, ...], ...]
    redirected: tuple[Word, ...]  # the files that it reads or writes with `<` and `>`


class _NotSimple(Exception):
    pass


def parse(line: str) -> Script | None:
    """None unless we know every word that the shell will see. Sees through `bash -lc '…'`."""
    if len(line) > _MAX_EXACT or not line.replace("\n", "").replace("\t", "").isprintable():
        return None
    source = line.strip().encode()
    root, sound = _tree(source)
    commands: list[tuple[Word, ...]] = []
    redirected: list[Word] = []
    try:
        if not sound or (root.start_byte, root.end_byte) != (0, len(source)):
            raise _NotSimple
        _collect(root, source, commands, redirected)
    except (_NotSimple, RecursionError):
        return None
    match commands, redirected:
        case [(Word(shell), Word("-c" | "-lc"), Word(inner, ""))], []:
            if _SYSTEM_SHELL.fullmatch(shell):
                return parse(inner)
    return Script(tuple(commands), tuple(redirected)) if commands else None


def _collect(
    node: Node, source: bytes, commands: list[tuple[Word, ...]], redirected: list[Word]
) -> None:
    # The grammar forgives more than bash does, so the text between nodes is checked as well.
    gap = {"command": rb"[ \t]+", "redirected_statement": rb"[ \t]+"}.get(node.type, rb"[ \t\n]*")
    words: list[Word] = []
    at = node.start_byte
    for child in node.children:
        if at > node.start_byte and not re.fullmatch(gap, source[at : child.start_byte]):
            raise _NotSimple
        if at == node.start_byte and child.start_byte != at:
            raise _NotSimple
        at, text = child.end_byte, _text(child, source)
        if child.type == "file_redirect":
            if not _NO_FILE.fullmatch(text):
                target = _TO_FILE.fullmatch(text)
                redirected.append(_word(target[1] if target else ""))
        elif node.type == "command" and child.type in _WORDS:
            words.append(_word(text))
        elif node.type in _GROUPS and child.type in (*_GROUPS, "command"):
            _collect(child, source, commands, redirected)
        elif node.type == "command" or child.type not in _OPERATORS:
            raise _NotSimple
    if at != node.end_byte:
        raise _NotSimple
    if words:
        if words[0].pattern or "=" in words[0].text:
            raise _NotSimple
        commands.append(tuple(words))


def _word(source: str) -> Word:
    text = pattern = ""
    expands, at = False, 0
    while at < len(source) or not source:
        piece = _PIECE.match(source, at)
        if not piece or not piece.lastgroup:
            raise _NotSimple
        part = piece[piece.lastgroup]
        if piece.lastgroup == "bare":
            # A home directory, and what zsh expands: `=program`, `^negated` and `**/`.
            if re.search(r"(?:^|[=:])~|\*\*", part) or (not text and part[0] in "=^"):
                raise _NotSimple
            expands |= "*" in part or "?" in part
        elif piece.lastgroup == "double":
            part = re.sub(r'\\([$`"\\])', r"\1", part)
        text += part
        pattern += part if piece.lastgroup == "bare" else glob.escape(part)
        at = piece.end()
    return Word(text, pattern if expands else "")


def possible_commands(line: str, depth: int = 0) -> Iterator[list[str]]:
    """Whatever the line might run, however nested, and each redirection. For refusing only."""
    source = line.replace("\\\n", "").encode(errors="replace")
    root, sound = _tree(source)
    commands: list[list[str]] = []
    texts: list[str] = []  # data, unless something on the line runs text
    inner: list[str] = []
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.children
        if node.type in ("command", "redirected_statement"):
            commands.append(_loose_words(node, source))
        elif node.type in ("file_redirect", "variable_assignment"):
            yield [">", *(_unquoted(_text(child, source)) for child in node.named_children)]
        elif node.type in ("heredoc_body", "expansion"):  # the grammar misses backticks in these
            inner += re.findall(r"`([^`]+)`", _text(node, source))
            texts.append(_text(node, source))
        elif node.type in ("string", "raw_string", "ansi_c_string", "concatenation", "word"):
            texts.append(_unquoted(_text(node, source)))
    if not sound or depth == _MAX_NESTING:
        commands += [re.sub(r"[\"'\\]", "", part).split() for part in re.split(r"[;&|()`\n]", line)]
        yield from ([">", _unquoted(name)] for name in re.findall(r"> *([^\s;&|<>()]+)", line))
    runs_text = False
    for words in filter(None, commands):
        wrapper = words[0].rpartition("/")[2] in _RUNS_ARGUMENTS
        for start in range(min(len(words), 64) if wrapper else 1):
            runs_text |= words[start].rpartition("/")[2] in _RUNS_TEXT
            yield words[start:]
    if depth < _MAX_NESTING:
        for text in {*inner, *(texts if runs_text else ())} - {line}:
            yield from possible_commands(text, depth + 1)


def _loose_words(node: Node, source: bytes) -> list[str]:
    if node.type == "command":
        skipped = ("variable_assignment", "file_redirect", "herestring_redirect")
        parts = (part for part in node.children if part.type not in skipped)
        return [_unquoted(_text(part, source)) for part in parts]
    # In `git >log push`, the grammar gives `push` to the redirection.
    body, *redirects = node.children
    strays = [word for part in redirects for word in part.children_by_field_name("destination")[1:]]
    while strays and body.type in ("list", "pipeline"):
        body = body.children[-1]
    if not strays or body.type != "command":
        return []
    return _loose_words(body, source) + [_unquoted(_text(word, source)) for word in strays]


def _unquoted(source: str) -> str:
    def content(piece: re.Match[str]) -> str:
        return piece[1] or piece[3] or re.sub(r'\\([$`"\\])', r"\1", piece[2] or "")

    return re.sub(r"""\$?'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", content, source, flags=re.DOTALL)


def _text(node: Node, source: bytes) -> str:
    return source[node.start_byte : node.end_byte].decode(errors="replace")


def _tree(source: bytes) -> tuple[Node, bool]:
    """The root, and whether all of the source was read with no error."""
    parser = _parser()
    shown = b"|".join(source.translate(_TO_ASCII).split(b"|", _MAX_PIPES)[:_MAX_PIPES])
    deadline = time.thread_time() + _MAX_SECONDS

    def in_time() -> bool:
        return time.thread_time() < deadline

    root = parser.parse(lambda at, _: shown[at : at + 256] if in_time() else b"").root_node
    return root, in_time() and len(shown) == len(source) and not root.has_error


@cache
def _parser() -> Parser:
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
