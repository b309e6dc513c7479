"""Whether splitting Markdown for chat takes time in proportion to its length.

This one calls the code directly, since the daemon sends a long answer as a file.
"""

import time

from bench import report
from gateway.chat.discord import render as discord
from gateway.chat.slack import outbound as slack
from gateway.model.chat import Reply

WORD = "needle"
PARAGRAPH = "Some **bold** text, `code`, a [link](https://example.com) and @everyone. " * 4
TABLE = "| Name | Value |\n|---|---|\n"
MIXED = (
    f"## A {WORD}\n\n{PARAGRAPH}\n\n- one\n  - two\n\n> Quoted.\n\n{TABLE}| a | 1 |\n| b | 2 |\n\n"
    "```python\nfor each in range(3):\n    print(each)\n```\n\n"
)
# name: (opening, what repeats)
SHAPES = {
    "mixed Markdown": ("", MIXED),
    "one line": ("", f"{WORD} {PARAGRAPH}"),
    "one code block": ("```python\n", f"print({WORD!r}, 'and a line of the usual length')\n"),
    "one table": (TABLE, f"| {WORD} | a cell that holds a sentence of the usual length |\n"),
}


def _seconds(split, shape, size):
    opening, unit = shape
    repeats = size // len(unit)
    reply, began = Reply(opening + unit * repeats), time.process_time()
    posts = split(reply)
    took = time.process_time() - began
    if (kept := "".join(post.text for post in posts).count(WORD)) != repeats:
        raise RuntimeError(f"{kept} of {repeats} marked words came through")
    return took


async def measure(stage):
    size = stage.size(10_000_000, 500_000)
    for platform, split in (("Slack", slack.split), ("Discord", discord.split)):
        took = {
            name: (_seconds(split, shape, size // 10), _seconds(split, shape, size))
            for name, shape in SHAPES.items()
        }
        worst = max(took, key=lambda name: took[name][1] / took[name][0])
        tenth, whole = took[worst]
        work = f"Rendering {size / 10**6:g} MB for {platform}, least linear shape ({worst})"
        yield report.times(work, whole, "a tenth of it", tenth, at_most=15)
