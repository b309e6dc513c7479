"""The chat commands, for a platform that offers them in a menu of its own."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Privacy(Enum):
    """When only its author sees a command from the menu, and its answer."""

    NEVER = auto()  # it changes something, or is meant for the others too
    WITHOUT_ARGUMENT = auto()  # it then only shows what an argument would change
    ALWAYS = auto()


@dataclass(frozen=True)
class Option:
    """One field of a command. The values of its fields, in their order, are its argument."""

    name: str
    description: str
    is_required: bool = False
    choices: tuple[str, ...] = ()  # without any, it takes any text
    has_confidential_choices: bool = False  # nobody outside the team may be shown them
    prefix: str = ""  # what stands before its value in the argument


@dataclass(frozen=True)
class MenuCommand:
    name: str
    summary: str
    options: tuple[Option, ...] = ()
    privacy: Privacy = Privacy.NEVER
