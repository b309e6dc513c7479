"""The chat commands, and telling one from a prompt."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gateway.store.turns import Lane
from gateway.text import nearest


@dataclass(frozen=True)
class Command:
    summary: str
    argument: str = ""  # in brackets if optional
    lane: Lane = "instant"


COMMANDS = {
    "help": Command("List the commands"),
    "status": Command("This conversation's agent, model, directory, queue and spend"),
    "new": Command("Forget the session"),
    "compact": Command(
        "Have the agent summarise its session, to make room", "[WHAT TO KEEP]", "queue"
    ),
    "stop": Command("End the running turn and its processes; keep the session"),
    "steer": Command("Interrupt the running turn and go on with this correction", "TEXT"),
    "task": Command("Open a thread with its own session and worktree", "TEXT"),
    "skills": Command("List the repository's skills and commands"),
    "skill": Command("Run one of the repository's skills or commands", "NAME [TEXT]", "queue"),
    "backend": Command("Switch to another agent, keeping the conversation", "[NAME]"),
    "model": Command("Pick a model by name, or cheap, default or strong", "[NAME]"),
    "access": Command("Narrow what the agent may do: none, read-only, ask or full", "[LEVEL]"),
    "scope": Command("Narrow the files that may change; all lifts that again", "[GLOB…]"),
    "diff": Command("Show the changes"),
    "undo": Command("Revert the last turn's changes", lane="front"),
    "review": Command("Have the changes reviewed, read-only", "[BACKEND]", "front"),
    "pr": Command("Commit, push and open a draft pull request", "[TITLE]", "front"),
    "usage": Command("What was spent", "[person|channel|backend|day]"),
    "lift": Command("Admins: lift a daily budget for today", "install|channel|PERSON"),
    "handoff": Command("Continue this session in a terminal", lane="front"),
    "resume": Command("Take the conversation back from a terminal"),
}

# Not typed by anyone: the inbox files a message under one of these.
MISTYPED, TOO_MANY, ANSWER = "?mistyped", "?too-many", "?answer"

_COMMAND = re.compile(r"[!！]([ \t\xa0]*)([a-zA-Z]{2,20})[.,:;!?]*(?:\s+|$)")
_WRAPPED = re.compile(r"([`*_]{1,3})([!！][^\n]*)\1\s*")  # as copied from the help
_INVISIBLE = " \t\r\n\xa0\u200b\u2060\ufeff"
_QUOTES = "\"'`“”‘’„«»"


def parse(text: str) -> tuple[str, str]:
    """The command and its argument, or no command and the prompt."""
    stripped = text.lstrip(_INVISIBLE)
    if wrapped := _WRAPPED.fullmatch(stripped):
        stripped = wrapped[2]
    if not (match := _COMMAND.match(stripped)):
        return "", text
    word, argument = match[2].lower(), stripped[match.end() :].rstrip(_INVISIBLE)
    if word == "skill" and not argument:
        return "skills", ""
    if word in COMMANDS:
        return word, argument
    if match[1] and not nearest(word, COMMANDS, 0.75):  # "! the build is red"
        return "", text
    return MISTYPED, word


def words(argument: str) -> list[str]:
    """Split on spaces and commas, less the quotes that phones curl. Braces keep their commas."""
    quoted = f"[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]"
    found = re.findall(rf"{quoted}|((?:\{{[^{{}}\s]*\}}|[^\s,{_QUOTES}])+)", argument)
    return [word for inside, bare in found if (word := inside.strip() or bare)]


def as_invocation(argument: str) -> str:
    """What follows `!skill`, as the message `/NAME TEXT`."""
    name, *text = argument.split(maxsplit=1)
    return " ".join([f"/{name.strip(_QUOTES).lstrip('/')}", *text])


def help_text() -> str:
    lines = (f"- `{f'!{n} {c.argument}'.strip()}`: {c.summary}" for n, c in COMMANDS.items())
    return "Mention me, or write to me directly, and the agent answers.\n\n" + "\n".join(lines)


def suggestion(word: str) -> str:
    guess = nearest(word, COMMANDS)
    hint = f"Did you mean `!{guess}`?" if guess else "`!help` lists them, and `!skills` the skills."
    return f"There is no command `!{word}`. {hint} Nothing was sent to the agent."
