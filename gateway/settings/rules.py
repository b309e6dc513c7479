"""Reads allow and deny rules, and finds the deny rules that would deny nothing.

An allow rule that matches nothing only leads to a card, so its pattern is not checked.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from backends.toolbox import OUR_TOOLS_PREFIX
from gateway.model.own_tools import CHAT_TOOLS
from gateway.settings import globs
from gateway.settings.errors import suggest
from gateway.settings.lists import split_outside_brackets
from gateway.settings.signs import Sign, first_advice

TOOLS = ("Read", "Glob", "Grep", "Edit", "Write", "Bash", "WebFetch", "WebSearch")
_TOOLS_BY_LOWER_CASE = {tool.lower(): tool for tool in TOOLS}
_PATH_TOOLS = ("Read", "Glob", "Grep", "Edit", "Write")

_AFTER_A_RULE = re.compile(r"(?<=\))(?:\s+#.*|[\s;]*)")
_RULE = re.compile(r"(?P<tool>[\w.*-]+)\s*(?:\((?P<pattern>.*\S.*)\))?", re.DOTALL)
_STARTS_IN_QUOTES = re.compile(r"[\"'`“‘](?P<quoted>[^\"'`“”‘’]*)[\"'`”’](?P<rest>(?:\s.*|:\*)?)")
_PATH_WITH_A_SPACE = re.compile(r"[./~].*\s")
_SEVERAL_IN_QUOTES = re.compile(r"""(?:"[^"]*"|'[^']*')(?:\s+(?:"[^"]*"|'[^']*'))+""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_QUOTED_OR_ESCAPED = re.compile(r"""\\.|'[^']*'|"[^"]*\"""")

# The patterns for WebFetch that the gate can use as they are written.
_USABLE_ADDRESS = re.compile(
    r"""
    (?:domain:)?
    (?: https?:// [\w.:\[\]-]+ (?:[/?\#]\S*)?      # a URL without wildcards
      | (?!https?:) [a-z]+:// \S+                  # no web address, which any rule refuses
      | (?: [0-9a-f]{4} | [0-9a-f]{0,3}\* ) :\*    # the start of an IPv6 address, not a port
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_IPV6 = r"(?:[0-9a-f]*:){2,}[0-9a-f*]*"
_HOST_NAME = r"(?![.-])(?:[\w*?.-]|\[!?[\w-]+\])+?"
_ADDRESS_WITH_HOST = re.compile(
    rf"""
    (?:domain:\s*)? (?:[a-z*]+://)?
    (?: (?P<host> {_IPV6} | {_HOST_NAME} ) | \[ (?P<bracketed> {_IPV6} ) \] )
    \.? (?::[\d*]+)? (?:/\S*)?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ADDRESS_RANGE = re.compile(r"(?:[\d.]+|[0-9a-f]*:[0-9a-f:]*:[0-9a-f]*)/\d+", re.IGNORECASE)

# These look at a command in which whatever is quoted has become a plain letter.
_MISTAKES_IN_COMMANDS = (
    Sign(
        r"\| | && | \S; | ;. | \s[<>]",
        "would match nothing, since a rule names one command, without pipes, chains, "
        "redirections or <placeholders>. Deny the command that matters: Bash(git push). "
        "If the character is part of an argument, quote that.",
    ),
    Sign(
        r"^(?!echo\s|printf\s) (?: \S*, | .*\s [^-\s]\S*,\s | .*\{\S*,\S*\} )",
        "would match nothing. For several commands, write a rule for each: "
        "Bash(git push),Bash(sudo). If the comma is part of an argument, quote that.",
    ),
    Sign(
        r"\s (?:\.\.\.|…) (?:\s|$)",
        "would match nothing. For any arguments, write *. If the dots are an argument, quote them.",
    ),
    Sign(r"\s [\N{EN DASH}\N{EM DASH}] \w", "has a long dash. Write an option with hyphens."),
    Sign(
        r"""^(?: [\^"'] | \$\s | \w+= | [\w-]+:(?!\*$) )""",
        "would match nothing. Start with the program, and write the command as it is typed: "
        "Bash(git push).",
    ),
)
# This also looks at a command without its quoted parts, but with its backslashes kept.
_REGULAR_EXPRESSION = Sign(
    r"^[\w-]+ \.[*+] [\w-] | \w \.[*+] --?\w | \\[sb] [*+] | \w\$$",
    "is a regular expression. Write the command's words, with * for any text: Bash(git push).",
)
_COMMA_IN_COMMAND = Sign(
    r"\s [^-\s]\S*,", "is read as one command. If it is several, write a rule for each."
)


def read_rules(text: str) -> Iterator[str]:
    """The rules in one entry: usually one, but people also part two with only a space.

    Raises `ValueError` for what is not a rule.
    """
    try:
        pieces = [piece for piece in split_outside_brackets(text, _AFTER_A_RULE) if piece]
    except ValueError:  # a program may pass one rule with a lone bracket in its pattern
        pieces = []
    return map(_read_rule, pieces or [text])


def read_deny_rules(text: str) -> Iterator[str]:
    for rule in read_rules(text):
        tool, pattern = _tool_and_pattern(rule)
        if advice := _mistake_in(tool, pattern):
            raise ValueError(f"{rule!r} {advice}")
        # Only the host counts. An allow rule is left as it is, or it would allow too much.
        yield f"{tool}({_usable_address(pattern)})" if tool == "WebFetch" and pattern else rule


def doubt_about(deny_rule: str) -> str | None:
    tool, pattern = _tool_and_pattern(deny_rule)
    if tool in _PATH_TOOLS:
        top_folder = re.match(r"/[\w.-]+(?=/|$)", pattern)
        if top_folder and not os.path.exists(top_folder[0]):
            return (
                f"is an absolute path, and this machine has no {top_folder[0]}. "
                "For a path in the workspace, start with ./ instead."
            )
        return globs.doubt_about(pattern)
    if tool != "Bash":
        return None
    if _starts_with_quoted_path(pattern):
        return "names a program with a space in its path. If that is an argument, drop the quotes."
    return first_advice([_COMMA_IN_COMMAND], _QUOTED_OR_ESCAPED.sub("x", pattern))


def _read_rule(text: str) -> str:
    """Accepts `Tool`, `Tool(pattern)` or an MCP tool's name, and spells the tool as we do."""
    not_a_rule = f"{text!r} is not a rule. Write Tool or Tool(pattern): Bash(npm test *)."
    match = _RULE.fullmatch(text)
    if not match:
        raise ValueError(not_a_rule)
    name = match["tool"]
    tool = _TOOLS_BY_LOWER_CASE.get(name.lower())
    if not match["pattern"]:
        if tool:
            return tool
        if name.startswith("mcp__") and name != "mcp__":
            return name.removesuffix("__")
    if name.startswith("mcp__") and match["pattern"]:
        raise ValueError(
            f"{text!r} has a pattern, but a rule for an MCP tool cannot look at its arguments. "
            f"Write {name}."
        )
    if (chat_tool := OUR_TOOLS_PREFIX + name.lower()) in CHAT_TOOLS:
        raise ValueError(f"{name!r} is not a tool. Did you mean {chat_tool}?")
    if not tool:
        raise ValueError(f"{name!r} is not a tool. {suggest(name, [*TOOLS, 'mcp__SERVER__TOOL'])}")
    pattern = _without_quotes(tool, match["pattern"].strip())
    if not pattern:
        raise ValueError(not_a_rule)
    return f"{tool}({globs.tidied(pattern) if tool in _PATH_TOOLS else pattern})"


def _without_quotes(tool: str, pattern: str) -> str:
    """`Bash("git push")` means the command, and not a program with a space in its name."""
    match = _STARTS_IN_QUOTES.fullmatch(pattern)
    if not match or (tool == "Bash" and _is_list_of_quoted_commands(pattern)):
        return pattern
    keeps_quotes = _starts_with_quoted_path(pattern) if tool == "Bash" else bool(match["rest"])
    return pattern if keeps_quotes else (match["quoted"] + match["rest"]).strip()


def _is_list_of_quoted_commands(pattern: str) -> bool:
    """As `"git push" "sudo"` is. In `"git" "push"`, each is only a word."""
    if not _SEVERAL_IN_QUOTES.fullmatch(pattern) or _starts_with_quoted_path(pattern):
        return False
    return any(" " in quoted for quoted in _QUOTED.findall(pattern))


def _starts_with_quoted_path(command: str) -> bool:
    """As in `"./my tools/run" --all`, where the quotes are needed."""
    match = _STARTS_IN_QUOTES.fullmatch(command)
    return bool(match and _PATH_WITH_A_SPACE.match(match["quoted"]))


def _mistake_in(tool: str, pattern: str) -> str | None:
    if tool == "Bash":
        return _mistake_in_command(pattern)
    if tool in _PATH_TOOLS:
        if os.path.normpath(pattern).split("/")[0] == ".." and not pattern.startswith("~"):
            return "would match nothing. Outside the workspace, write an absolute path."
        return globs.mistake_in(pattern)
    if tool != "WebFetch" or not pattern:
        return None
    if _ADDRESS_RANGE.fullmatch(pattern):
        return "would match no range of addresses. Write wildcards: WebFetch(10.*)."
    if not _usable_address(pattern):
        return "would match nothing. Name one host: WebFetch(example.com), WebFetch(*.example.com)."
    return None


def _mistake_in_command(pattern: str) -> str | None:
    if _is_list_of_quoted_commands(pattern):
        return (
            "would match nothing. For several commands, write a rule for each: "
            "Bash(git push),Bash(sudo)."
        )
    if advice := first_advice(_MISTAKES_IN_COMMANDS, _QUOTED_OR_ESCAPED.sub("x", pattern)):
        return advice
    return first_advice([_REGULAR_EXPRESSION], _QUOTED.sub("x", pattern))


def _usable_address(pattern: str) -> str | None:
    """The pattern if it works as it is, or else the host in it. None if it names no one host."""
    if _USABLE_ADDRESS.fullmatch(pattern):
        return pattern
    address = _ADDRESS_WITH_HOST.fullmatch(pattern)
    if not address:
        return None
    host = address["host"] or address["bracketed"]
    return pattern if pattern == f"domain:{host}" else host


def _tool_and_pattern(rule: str) -> tuple[str, str]:
    tool, _, rest = rule.partition("(")
    return tool, rest.removesuffix(")")
