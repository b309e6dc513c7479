"""Reads a program's arguments, given the options with which it only looks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class ParsedArguments:
    options: set[str] = field(default_factory=set)  # letters and long names, without dashes
    operands: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)  # of the options that take one
    # Values of options that some versions of the program would take for operands.
    doubtful_values: list[str] = field(default_factory=list)


class _UnsafeOptionError(Exception):
    pass


@dataclass(frozen=True)
class SafeOptions:
    letters: str = ""
    valued: str = ""  # letters that take a value
    long: str = ""  # names with spaces between them; one that ends in = takes a value

    def parse(self, arguments: list[str]) -> ParsedArguments | None:
        """None if there is an option that is not known to be safe."""
        parsed = ParsedArguments()
        remaining = iter(arguments)
        try:
            for argument in remaining:
                if argument == "--":
                    parsed.operands.extend(remaining)
                elif argument == "-" or not argument.startswith("-"):
                    parsed.operands.append(argument)
                else:
                    self._read_option(argument, remaining, parsed)
        except _UnsafeOptionError:
            return None
        return parsed

    def _read_option(
        self, argument: str, remaining: Iterator[str], parsed: ParsedArguments
    ) -> None:
        if argument.startswith("--"):
            value_follows = self._read_long(argument[2:], parsed)
        else:
            value_follows = self._read_letters(argument[1:], parsed)
        if not value_follows:
            return
        value = next(remaining, "")
        if value.startswith("--"):  # an option after all, if the program wants no value here
            raise _UnsafeOptionError
        parsed.values.append(value)
        # BSD's options end at an operand, and the `c` of `head -9c` takes no value.
        if parsed.operands or re.match(r"-\w*\d", argument):
            parsed.doubtful_values.append(value)

    def _read_long(self, option: str, parsed: ParsedArguments) -> bool:
        """Note `name` or `name=value`, and return whether the next argument is its value."""
        name, equals_sign, _ = option.partition("=")
        known = self.long.split()
        takes_value = name not in known
        if takes_value and f"{name}=" not in known:
            raise _UnsafeOptionError
        parsed.options.add(name)
        return takes_value and not equals_sign

    def _read_letters(self, letters: str, parsed: ParsedArguments) -> bool:
        """Note a group such as `rn`, and return whether the next argument is a value."""
        for count, letter in enumerate(letters, start=1):
            parsed.options.add(letter)
            if letter in self.valued:
                if attached_value := letters[count:]:
                    parsed.values.append(attached_value)
                return not attached_value
            if letter not in self.letters:
                raise _UnsafeOptionError
        return False
