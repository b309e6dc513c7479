"""Fills in `${NAME}` and `${NAME:-default}`, and the spellings that editors have for them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from backends.process.environment import OUR_SECRETS

_REFERENCE = re.compile(r"\$\{(?P<inside>[^}]*)(?P<end>\}?)")
_VARIABLE = re.compile(r"(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?", re.ASCII | re.S)
_EDITORS_NAMES = {"userHome": "HOME"}


class References:
    """Remembers what it has filled in, since that may be secret."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.filled: dict[str, str] = {}  # the values, by the names of their variables
        self._environ = environ

    def fill_in(self, text: str) -> str:
        """Raises `ValueError`. As everywhere in the settings, an empty variable counts as unset."""
        return _REFERENCE.sub(self._value_of, text)

    def _value_of(self, reference: re.Match[str]) -> str:
        inside = reference["inside"]
        if inside.startswith(("input:", "workspaceFolder")):
            raise ValueError(
                "holds an ${input:…} or ${workspaceFolder}, which only an editor can fill in. "
                "Write the value, or ${NAME} with NAME set in the env file."
            )
        variable = _VARIABLE.fullmatch(inside)
        if not variable or not reference["end"] or "${" in inside:
            raise ValueError("has a ${ that is neither ${NAME} nor ${NAME:-default}.")
        name = _EDITORS_NAMES.get(variable["name"], variable["name"])
        if name.upper() in OUR_SECRETS:
            raise ValueError(
                f"{name} is threadhand's own, and no server gets it. "
                "Give the server a token of its own, under another name."
            )
        if value := self._environ.get(name, "").strip():
            self.filled[name] = value
            return value
        if variable["default"] is None:
            raise ValueError(f"{name} is not set. Set it in the env file or the environment.")
        return variable["default"]
