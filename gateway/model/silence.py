"""How an agent says that a turn which no person started needs no answer."""

from __future__ import annotations

import re

SIGNAL = "NOTHING_TO_REPORT"

# On a line of its own. Models like to set it in bold or as code, and to add a full stop.
_LINE = re.compile(rf"^[ \t*`_]*{SIGNAL}[ \t*`_.]*$", re.MULTILINE)


def ends_with_signal(answer: str) -> bool:
    """Only the last line counts, since models often say first what they have looked at."""
    last_line = answer.strip().rpartition("\n")[2]
    return bool(_LINE.match(last_line))


def in_plain_words(answer: str) -> str:
    """Replace the signal with a sentence, for an answer that is posted in spite of it."""
    return _LINE.sub("Nothing to report.", answer)
