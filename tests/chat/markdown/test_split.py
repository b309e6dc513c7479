import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway.chat.markdown import blocks
from gateway.chat.markdown.dialect import MarkdownDialect
from gateway.chat.markdown.split import split
from gateway.chat.slack import mrkdwn, outbound
from gateway.chat.slack.outbound import MARKDOWN as SLACK
from gateway.chat.text import ZERO_WIDTH, utf16_length
from gateway.model.chat import Post
from tests.standins import slack_rules

PLAIN = MarkdownDialect(limit=120, prose=str, code=str)
SMALL_SLACK = MarkdownDialect(limit=120, prose=SLACK.prose, code=SLACK.code, native_tables=True)
ORACLE = MarkdownIt("commonmark", {"html": False})

FRAGMENTS = [
    *["\n", "\n", "\n\n", "\r\n", " ", "    ", "\t", "\\", "`", "``", "```", "````", "~~~"],
    *["\n```\n", "\n```py\n", "\n~~~\n", "\n> ", "\n- ", "\n1. ", "\n# ", "\n---\n", "**", "|"],
    *["\n| Ж | Я |\n|-|-:|\n", "\\|", "<", ">", "&", "[", "](", "!channel)", "@here", "<!here>"],
    *["<@U1>", "<!subteam^S1>", "<!", "channel>", "<https://e.com/", "😀" * 40, "日本", "Ю" * 130],
    *["&lt;", "&#60;", "&gt;", "[a](!here)", "[a](@U1)", "![", "[a](https://e.com/|>"],
    *"АБВГД",
]
documents = st.lists(st.sampled_from(FRAGMENTS), max_size=80).map("".join)
dialects = st.sampled_from([PLAIN, SMALL_SLACK, SLACK])


def letters(text):
    """Rendering adds only ASCII and invisible breaks, so these must come through as they are."""
    return re.sub(rf"[\0-\x7f{ZERO_WIDTH}]", "", text)


def fences(chunk):
    return [token for token in ORACLE.parse(chunk) if token.type == "fence"]


@settings(max_examples=300)
@given(documents, dialects, st.integers(0, 30))
def test_chunks_fit_stand_alone_and_lose_nothing(text, dialect, reserve):
    chunks = split(text, dialect, reserve)
    assert letters("".join(chunks)) == letters(text)
    for chunk in chunks:
        assert chunk.strip() and utf16_length(chunk) <= dialect.limit - reserve
        assert not any("END" in fence.content for fence in fences(chunk + "\n\nEND"))
        if dialect is not PLAIN:
            assert slack_rules.pinged({"blocks": [{"type": "markdown", "text": chunk}]}) == []


@given(documents)
def test_slacks_plainer_layouts_fit_and_ping_nobody_even_if_the_text_was_never_escaped(text):
    _, in_sections, alone = outbound.bodies(Post(text))
    assert slack_rules.pinged(in_sections) == slack_rules.pinged(alone) == []
    for part in mrkdwn.sections(text, 120):
        assert part.strip() and utf16_length(part) <= 120
        assert slack_rules.pinged({"text": part}) == []


@given(documents, st.integers(2, 6))
def test_nothing_is_lost_at_the_edge_of_a_parsing_window(text, window):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_WINDOW", window)
        assert letters("".join(split(text, PLAIN))) == letters(text)


@given(st.lists(st.text("ab <>&*_\\|`~#\t", min_size=1, max_size=12), min_size=1, max_size=60))
def test_code_is_untouched_however_it_is_cut(lines):
    code = "\n".join(lines)
    chunks = split(f"{'`' * 20}py\n{code}\n{'`' * 20}", SMALL_SLACK)
    found = [fence for chunk in chunks for fence in fences(chunk)]
    assert "".join(fence.content for fence in found) == code + "\n"
    assert {fence.info for fence in found} == {"py"}


def test_code_longer_than_a_parsing_window_stays_code():
    code = "".join(f"# <{number}>\n\n" for number in range(1000))
    *chunks, last = split(f"intro\n```\n{code}```\n<after>", SLACK)
    assert "".join(f.content for chunk in (*chunks, last) for f in fences(chunk)) == code
    assert last.endswith("```\n&lt;after>")


def test_code_in_a_list_longer_than_a_parsing_window_stays_code():
    chunks = split("- step\n  ```\n  a\n  b\n  c\n  d\n  ```\n" * 200, SLACK)
    assert [f.content for chunk in chunks for f in fences(chunk)] == ["a\nb\nc\nd\n"] * 200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n\t", []),
        ("a < b `c < d` <https://e.com/?a&b>", ["a &lt; b `c < d` <https://e.com/?a&b>"]),
        ("`List<@NonNull T>`", ["`List<@NonNull T>`"]),
        ("```sh\nnever closed", ["```sh\nnever closed\n```"]),
        ("1. run\n   ```\n   a<b\n   ```\n2. done", ["1. run\n```\na<b\n```\n2. done"]),
        ("~~~md\n```\nx\n```\n~~~", ["````md\n```\nx\n```\n````"]),
        ("- " * 12 + "a\n\n```\n<\n```", ["- " * 12 + "a\n\n```\n<\n```"]),
        ("see\n\n    a<b", ["see\n\n```\na<b\n```"]),
        ("a" * 80 + "\n\n" + "b " * 40, ["a" * 80, "b " * 39 + "b"]),
        ("a " * 55 + "`keep this span`", ["a " * 55, "`keep this span`"]),
        ("a" * 100 + "\n\n# Next\n\n" + "b" * 50, ["a" * 100, "# Next\n\n" + "b" * 50]),
    ],
)
def test_examples(text, expected):
    assert split(text, SMALL_SLACK) == expected


def test_a_table_is_aligned_by_display_width():
    table = "| name | n |\n|:--|--:|\n| **日本語** | 1 |\n| `a\\|b` | 100 | extra |"
    assert split(table, PLAIN)[0].split("\n")[1:-1] == [
        "name   |   n",
        "-------+-----+------",
        "日本語 |   1",
        "a|b    | 100 | extra",
    ]


def test_many_headings_stay_within_slacks_block_count():
    chunks = split("".join(f"## {n}\n\ntext\n\n---\n\nmore\n\n" for n in range(100)), SLACK)
    assert max(map(slack_rules.expanded, chunks)) <= 48


@pytest.mark.parametrize("unit", ["> ```\nx\n", "[a]: <\n", "- a\n", "> a\n", "a|b\n-|-\n"])
def test_the_parser_sees_each_line_a_bounded_number_of_times(unit, monkeypatch):
    sizes, parser = [], blocks._parser()
    parse = parser.parse
    monkeypatch.setattr(parser, "parse", lambda text: sizes.append(text.count("\n")) or parse(text))
    text = unit * 1000
    assert split(text, SLACK)
    assert max(sizes) <= 400 and sum(sizes) <= 3 * text.count("\n")
