import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wcwidth import wcswidth

from gateway.chat.discord.marks import mark_for, without_mark
from gateway.chat.discord.render import content, split
from gateway.chat.text import utf16_length
from gateway.model.chat import Button, Post, Reply
from gateway.model.runner import File

PIECES = st.sampled_from(
    [
        *("\n", "\n\n", " ", "`", "``", "```", "````", "\n```\n", "\n```py\n", "\n~~~\n", "\\"),
        *("\n#### ", "\n- ", "\n> ", "\n    ", "\n---\n", "**", "||", "__init__", "😀" * 300),
        *(
            "@everyone",
            "@here",
            "<@&1>",
            "\n| a | b |\n|---|---|\n",
            "| c | 日本 |\n",
            "word " * 90,
        ),
        *("Ж", "Щ" * 700, "Ю\n" * 200, "ЯЭ" * 1100),
    ]
)
TEXTS = st.lists(PIECES, max_size=30).map("".join)


def shown(text):
    return "\n".join(post.text for post in split(Reply(text)))


@given(TEXTS, st.sampled_from(["", "3 s", "*" * 250, "😀" * 250]), st.sampled_from(["", "9" * 20]))
def test_every_chunk_fits_with_all_that_is_added(text, footer, notify):
    for post in split(Reply(text, footer=footer, notify=notify)):
        assert utf16_length(content(post, mark_for("key"))) <= 2000


@given(TEXTS)
def test_no_text_is_lost_or_reordered(text):
    assert re.findall("[А-Я😀]", shown(text)) == re.findall("[А-Я😀]", text)


@given(TEXTS)
def test_fences_balance_as_discord_reads_them(text):
    for post in split(Reply(text)):
        assert post.text.count("```") % 2 == 0


@given(st.lists(PIECES.filter(lambda p: not re.search("[`~|]|  ", p))).map("".join))
def test_prose_mentions_no_group(text):
    assert not re.search("@everyone|@here|<@&", shown(re.sub(" +", " ", text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# T\n**a** *b* ~~c~~ [d](https://example.com/x_(y)) `f(**kwargs)`", None),
        ("`a || b` `__init__` https://example.com/__init__.py", None),
        ("a || b || c in __init__.py", r"a \|\| b \|\| c in \_\_init\_\_.py"),
        ("##### Deep", "### Deep"),
        ("![chart](https://example.com/c.png)", "[chart](https://example.com/c.png)"),
        ("````\n```sh\n````", "```\n``\u200b`sh\n```"),
    ],
)
def test_markdown(text, expected):
    assert shown(text) == (expected or text)


def test_a_table_is_aligned_in_monospace():
    fence, *rows, _ = shown("| a | b |\n|---|---|\n| 日本語 | x\\|y |\n| z | w |").split("\n")
    assert fence == "```"
    assert len({wcswidth(re.split("[|+]", row)[0]) for row in rows}) == 1
    assert "x|y" in rows[2]


def test_the_mention_and_the_mark_leave_fences_and_addresses_whole():
    assert content(Post("```\nx\n```", notify="1"), "M") == "<@1>\n```\nx\n```\nM"
    assert content(Post("See https://example.com", notify="1"), "M").endswith(".com M")
    assert without_mark(content(Post("hi", footer="a_b\n1 s"), mark_for("k"))) == "hi\n-# a\\_b 1 s"


@pytest.mark.parametrize("takes_words", [False, True])
def test_a_full_card_still_fits_when_advice_replaces_its_buttons(takes_words):
    buttons = (Button("*" * 70, "a"),)
    for length in range(1700, 2000, 20):
        last = split(Reply("x" * length, buttons=buttons, takes_words=takes_words))[-1]
        assert utf16_length(content(last.without_buttons(), mark_for("key"))) <= 2000


def test_files_alone_need_no_text_post():
    file = File("a.txt", b"x")
    assert split(Reply("", notify="1", files=(file,))) == [Post("", notify="1", file=file)]
