"""Takes this machine's long paths out of what is said in chat."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_START = r"(?<![\w.~/-])(?:file://)?"  # so that the tail of a longer path is left alone
_END = r"(?![\w/-]|\.\w)"  # and so is a folder whose name only starts alike


class ShortPaths:
    """A path in the conversation's directory becomes relative.

    Other paths of ours start with `DATA_DIR`, or with the name of the operator's checkout.
    """

    def __init__(self, data_dir: Path, checkout: Path, directory: Path | None = None) -> None:
        names = dict.fromkeys(_spellings(checkout), f"…/{checkout.resolve().name}")
        names |= dict.fromkeys(_spellings(data_dir), "DATA_DIR")
        if directory:
            names |= dict.fromkeys(_spellings(directory), ".")
        # Either folder may lie inside the other, and the inner one counts.
        self._folders = sorted(names.items(), key=lambda pair: len(pair[0]), reverse=True)

    def in_text(self, text: str) -> str:
        for folder, name in self._folders:
            if folder not in text:
                continue
            path = _START + re.escape(folder)
            if name == ".":
                text = text.replace(f"`{folder}`", "the working directory")
                text = re.sub(rf"{path}/(?=[^\s`'\")\]])", "", text)
            text = re.sub(rf"{path}(?:(?=/)|{_END})", name.replace("\\", "\\\\"), text)
        return text


def _spellings(folder: Path) -> Iterable[str]:
    """As it was given, and without links. The root of the file system is nobody's own."""
    return {str(folder.absolute()), str(folder.resolve())} - {"/"}
