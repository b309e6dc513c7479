"""Tells a command from a prompt."""

from __future__ import annotations

import re
import unicodedata

from gateway.hub.arguments import BLANKS
from gateway.hub.commands.schedules.guesses import asks_for_list, names_a_button
from gateway.hub.commands.table import COMMANDS, InstantCommand, QueuedCommand
from gateway.model.chat import Message
from gateway.model.turn import Intent, Priority, TurnKind
from gateway.text import nearest

_COMMAND = re.compile(
    r"""
    [!！]
    (?P<space> [ \t\xa0]* )
    (?P<name> [a-zA-Z]{2,20} )
    [.,:;!?]*
    (?: \s+ | $ )
    """,
    re.VERBOSE,
)
# A command that was copied from the help, with its Markdown around it.
_IN_MARKDOWN = re.compile(r"(?P<marks>[`*_]{1,3})(?P<command>[!！][^\n]*)(?P=marks)\s*")
_BARE_COMMAND = re.compile(r"(?P<name>stop|help|status)|(?P<all>status\s+all)")
_WORDS_FOR_STOP = re.compile(
    r"[*_`/]*(please,? )?(stop|cancel)( it| that| this)?( now)?(,? please)?`*", re.IGNORECASE
)
_CLOSE_LIKENESS = 0.75


def parse(text: str) -> Intent:
    typed = text.lstrip(BLANKS)
    if wrapped := _IN_MARKDOWN.fullmatch(typed):
        typed = wrapped["command"]
    match = _COMMAND.match(typed)
    if not match:
        return Intent(text=text)

    name = match["name"].lower()
    argument = typed[match.end() :].rstrip(BLANKS)
    if name in COMMANDS:
        return _command(name, argument)
    if match["space"] and not nearest(name, COMMANDS, _CLOSE_LIKENESS):
        return Intent(text=text)  # an exclamation, as in "! the build is red"
    return Intent(kind=TurnKind.MISTYPED, text=name, priority=Priority.INSTANT)


def as_bare_command(message: Message) -> Intent | None:
    """For a message to the bot that is just "stop", "help", "status" or "status all"."""
    match = _BARE_COMMAND.fullmatch(_without_end_punctuation(message.text).lower())
    if not match:
        return None
    if match["all"]:
        return _command("status", "all")
    if message.files and match["name"] != "stop":  # "help" with a screenshot is a request
        return None
    return _command(match["name"], "")


def may_mean_stop(message: Message) -> bool:
    """Such as "please stop" or "cancel". With nothing to stop, these are requests."""
    return bool(_WORDS_FOR_STOP.fullmatch(_without_end_punctuation(message.text)))


def _without_end_punctuation(text: str) -> str:
    end = len(text)
    while end and (text[end - 1] in BLANKS or unicodedata.category(text[end - 1])[0] == "P"):
        end -= 1
    return text[:end].lstrip(BLANKS)


def asks_for_thread(intent: Intent) -> bool:
    command = COMMANDS.get(intent.command)
    return isinstance(command, InstantCommand) and command.opens_thread


def _command(name: str, argument: str) -> Intent:
    command = COMMANDS[name]
    priority = Priority.INSTANT
    if isinstance(command, QueuedCommand):
        if command.without_argument and not argument:
            return _command(command.without_argument, "")
        if command.only_proposes and (asks_for_list(argument) or names_a_button(argument)):
            return _command(command.without_argument, argument)
        priority = command.priority
    return Intent(kind=TurnKind.COMMAND, command=name, text=argument, priority=priority)
