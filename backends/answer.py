"""Chooses the answer from all that an agent wrote during one call.

An agent writes a passage, calls a tool, and writes again. The last passage is its answer. An
earlier one is dropped if it is narration ("Let me look"), and kept if it holds findings.
"""

import re
from collections.abc import Sequence

from backends.text import paragraphs

_MIN_STATEMENT = 25  # characters; below this it is a remark such as "Tests pass."
_MIN_ACCOUNT = 200  # characters; a shorter text is not taken for a report on the work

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
_REMARK = re.compile(r"(?:good|great|perfect|excellent|okay|ok|alright)[,.!][^:]{0,60}", re.I)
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
        """What has been written since the last tool call."""
        return "".join(self._passages[-1])

    def add(self, text: str) -> None:
        self._passages[-1].append(text)

    def end_passage(self) -> None:
        """Call this when the agent makes a tool call, or has completed a message."""
        if self._passages[-1]:
            self._passages.append([])

    def restart_passage(self) -> None:
        """Forget the current passage, because the stream broke and it is coming again."""
        self._passages[-1].clear()

    def text(self) -> str:
        return compose_answer(["".join(pieces) for pieces in self._passages])

    def findings(self) -> list[str]:
        """The passages so far, without their narration, for a call that ends before its answer."""
        found = [_substance(without_thinking("".join(pieces))) for pieces in self._passages]
        return [passage for passage in dict.fromkeys(found) if passage]


def compose_answer(passages: Sequence[str]) -> str:
    """The last passage, preceded by any earlier ones that say more than what comes next."""
    written = [without_thinking(passage) for passage in passages]
    with_text = [passage for passage in written if passage.strip()]
    if not with_text:
        return written[-1] if written else ""
    *earlier, last = with_text
    points_back = bool(_POINTS_BACK.search(last))
    summed_up = len(last) >= _MIN_ACCOUNT and not points_back
    kept = [_substance(passage, summed_up=summed_up) for passage in earlier]
    if points_back and earlier and not any(kept):  # "see above" needs something above it
        kept = [earlier[-1].strip()]
    unrepeated = [passage for passage in dict.fromkeys(kept) if passage not in last]
    return paragraphs(*unrepeated, last)


def without_thinking(text: str) -> str:
    """The text without the `<think>` block that some servers leave at its start."""
    return _THINKING.sub("", text)


def _substance(passage: str, *, summed_up: bool = False) -> str:
    """The passage less the narration that it ends with. Empty if it is all narration.

    `summed_up` says that the last passage gives an account of the work. That will repeat what the
    agent noted on its way to a step, so such a note is kept only if it is long or warns.
    """
    text = passage.strip()
    body = _without_closing_narration(text)
    if _LAYOUT.search(body):  # a list, a table or code is never mere narration
        return body
    stated = " ".join(each for each in _SENTENCE_BREAK.split(body) if not _is_narration(each))
    leads_to_a_step = any(map(_is_narration, _SENTENCE_BREAK.split(text)))
    is_passing_note = summed_up and leads_to_a_step and not _WARNS.search(stated)
    min_length = _MIN_ACCOUNT if is_passing_note else _MIN_STATEMENT
    return body if len(stated) >= min_length else ""


def _without_closing_narration(text: str) -> str:
    """Drop sentences from the end, back to a statement or to a line of a list, table or code."""
    lines = text.split("\n")
    while lines and not _LAYOUT.match(lines[-1]):
        sentences = _SENTENCE_BREAK.split(lines.pop().rstrip())
        while sentences and (not sentences[-1] or _is_narration(sentences[-1])):
            sentences.pop()
        if sentences:
            lines.append(" ".join(sentences))
            break
    return "\n".join(lines)


def _is_narration(sentence: str) -> bool:
    sentence = sentence.strip()
    return bool(_ANNOUNCES_A_STEP.search(sentence) or _REMARK.fullmatch(sentence))
