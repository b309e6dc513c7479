"""The answer, chosen from all that an agent wrote during a turn.

An agent writes a passage, calls a tool, and writes again. The last passage is its answer. An
earlier one may be narration ("Let me look"), or findings that the last only points back to.
"""

import re
from collections.abc import Sequence

_MIN_STATEMENT = 25  # characters; below this it is a remark such as "Tests pass."
_MIN_BESIDE_NARRATION = 200  # characters; below this it only explains the next step

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(?:</\1>\s*|\Z)", re.DOTALL)
_LAYOUT = re.compile(r"^\s*(?:[-*•] |\d+[.)] |\||```|~~~)", re.MULTILINE)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?。])\s+|\n+")
_ANNOUNCES_A_STEP = re.compile(
    r"\b(?:let me|let['’]s|I['’]ll|I will|I (?:need|want) to|now I|next,? I|one moment)\b"
    r"|\bI(?:['’]m| am) (?:now )?(?!seeing|getting|finding|noticing)\w+ing\b"
    r"|^(?:now|next)\b"
    r"|^(?:check|look|read|search|runn|try|wait|inspect|verify|updat|start)ing\b"
    r"|(?::|…|\.\.\.)$",
    re.IGNORECASE,
)
_WARNS = re.compile(
    r"\b(?:warning|caution|important|note that|must|urgent|unsafe|insecure|security|vulnerab\w+"
    r"|injection|leak\w*|exposed|data loss|irreversibl\w+)\b",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(r"\b(?:see|as|listed|given|shown|described) (?:\w+ ){0,3}above\b", re.I)


class Answer:
    """Collects the main agent's text as it streams. A sub-agent's text is not for people."""

    def __init__(self) -> None:
        self._passages: list[list[str]] = [[]]

    @property
    def latest(self) -> str:
        """What has been written since the last call."""
        return "".join(self._passages[-1])

    def add(self, text: str) -> None:
        self._passages[-1].append(text)

    def end_passage(self) -> None:
        """The agent makes a call, or its message is complete."""
        if self._passages[-1]:
            self._passages.append([])

    def restart_passage(self) -> None:
        """The stream broke, and the same passage is coming again."""
        self._passages[-1].clear()

    def text(self) -> str:
        return compose_answer(["".join(pieces) for pieces in self._passages])

    def findings(self) -> list[str]:
        """What is of substance so far, for a turn that ends before its answer."""
        written = (without_thinking("".join(pieces)) for pieces in self._passages)
        return list(dict.fromkeys(filter(None, map(_substance, written))))


def compose_answer(passages: Sequence[str]) -> str:
    """The last passage, after whatever of substance came before it."""
    written = [without_thinking(passage) for passage in passages]
    if not any(passage.strip() for passage in written):
        return written[-1] if written else ""
    *earlier, last = [passage for passage in written if passage.strip()]
    kept = [_substance(passage) for passage in earlier]
    if earlier and not any(kept) and _POINTS_BACK.search(last):
        kept = [earlier[-1].strip()]
    unrepeated = [passage for passage in dict.fromkeys(kept) if passage not in last]
    return "\n\n".join([*unrepeated, last])


def without_thinking(text: str) -> str:
    """Some servers leave a model's reasoning at the start of its text."""
    return _THINKING.sub("", text)


def _substance(passage: str) -> str:
    """The passage less the narration that it ends with. Empty if it is all narration."""
    paragraphs = passage.strip().split("\n\n")
    if len(paragraphs) > 1 and _announces_a_step(paragraphs[-1]) and _is_narration(paragraphs[-1]):
        paragraphs.pop()
    rest = "\n\n".join(paragraphs)
    return "" if _is_narration(rest) else rest


def _is_narration(text: str) -> bool:
    if _LAYOUT.search(text):
        return False
    sentences = _SENTENCE_BREAK.split(text)
    stated = " ".join(sentence for sentence in sentences if not _announces_a_step(sentence))
    if _announces_a_step(text) and not _WARNS.search(stated):
        return len(stated) < _MIN_BESIDE_NARRATION
    return len(stated) < _MIN_STATEMENT


def _announces_a_step(text: str) -> bool:
    return any(_ANNOUNCES_A_STEP.search(each.strip()) for each in _SENTENCE_BREAK.split(text))
