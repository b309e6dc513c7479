"""Reads the commands, answers and sample output of a page of the manual."""

import re
import textwrap
from collections import deque

_PART = re.compile(
    r"^ *```(?P<language>\w+)\n(?P<block>.*?)^ *```$"
    r"|^ *\| It asks \|[^\n]*\n[^\n]*\n(?P<rows>(?: *\|[^\n]*\n)+)",
    re.MULTILINE | re.DOTALL,
)
_CODE = re.compile(r"`([^`]+)`")


class Page:
    """Gives out the page's code blocks and tables of questions, in order and each once.

    `replacements` maps each of the page's example values to the one to use.
    """

    def __init__(self, path, replacements):
        text = path.read_text()
        for example, value in replacements.items():
            assert example in text, f"{path.name} no longer has {example}"
            text = text.replace(example, value)
        self.unread = deque(_PART.finditer(text))

    def commands(self):
        return self._block("sh").splitlines()

    def text(self):
        return self._block("text")

    def questions(self):
        """Each question with its answer: the last code in its row, or else nothing but Enter."""
        part = self.unread.popleft()
        assert part["rows"], f"expected questions, and found {part[0]}"
        rows = map(_CODE.findall, part["rows"].splitlines())
        return [(question, code[-1] if code else "") for question, *code in rows]

    def _block(self, language):
        part = self.unread.popleft()
        assert part["language"] == language, f"expected {language}, and found {part[0]}"
        return textwrap.dedent(part["block"]).strip()


def find(sample, text):
    """Where the text has the sample. `…` stands for anything, and line breaks do not count."""
    pieces = (r"\s+".join(map(re.escape, piece.split())) for piece in sample.split("…"))
    return re.search(".*?".join(pieces), text, re.DOTALL)
