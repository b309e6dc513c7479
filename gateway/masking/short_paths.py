"""Takes this machine's long paths out of what is said in chat."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

_START = r"(?<![\w.~/-])(?:file://)?"  # so that the tail of a longer path is left alone
_END = r"(?![\w/-]|\.\w)"  # and so is a folder whose name only starts alike
_CODE = re.compile(
    r"""
      ^[ \t>]*+ (?P<fence> `{3,}+ | ~{3,}+ ) [^`\n]*+ \n
      [\s\S]*? (?: ^[ \t>]*+ (?P=fence) | \Z )
    | ` (?P<span> [^`\n]++ ) `
    """,
    re.VERBOSE | re.MULTILINE,
)
_ONLY_A_PATH = re.compile(r"(?:file://)?/\S*")


class ShortPaths:
    """A path in the conversation's directory becomes relative.

    Other paths of ours start with `DATA_DIR`, or with the name of the operator's checkout. In code
    the checkout's paths stay whole, since people copy that, and it may need them.
    """

    def __init__(self, data_dir: Path, checkout: Path, directory: Path | None = None) -> None:
        self._in_code = _named(data_dir, "DATA_DIR")
        self._in_prose = _named(checkout, f"…/{checkout.resolve().name}") | self._in_code
        if directory:
            self._in_prose |= _named(directory, ".")
            if directory.resolve().is_relative_to(data_dir.resolve()):
                self._in_code |= _named(directory, ".")

    def in_text(self, text: str) -> str:
        if not any(folder in text for folder in self._in_prose):
            return text
        parts = []
        position = 0
        for code in _CODE.finditer(text):
            if not _ONLY_A_PATH.fullmatch(code["span"] or ""):
                parts.append(_shortened(text[position : code.start()], self._in_prose))
                parts.append(_shortened(code[0], self._in_code))
                position = code.end()
        return "".join(parts) + _shortened(text[position:], self._in_prose)


def _named(folder: Path, name: str) -> dict[str, str]:
    """Maps the folder's path, as given and with links followed, to the name that replaces it.

    A top-level folder such as `/app` is left alone: it is short, and the same text may be the path
    of a URL or of a container.
    """
    spellings = (folder.absolute(), folder.resolve())
    return {str(path): name for path in spellings if len(path.parents) > 1}


def _shortened(text: str, names: Mapping[str, str]) -> str:
    # Either folder may lie inside the other, and the inner one counts.
    for folder in sorted(names, key=len, reverse=True):
        if folder not in text:
            continue
        name = names[folder]
        path = _START + re.escape(folder)
        if name == ".":
            text = text.replace(f"`{folder}`", "the working directory")
            text = re.sub(rf"{path}/(?=[^\s`'\")\]])", "", text)
        text = re.sub(rf"{path}(?:(?=/)|{_END})", name.replace("\\", "\\\\"), text)
    return text
