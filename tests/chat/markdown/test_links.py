"""A link to a local file is shown as the file's name, on both platforms."""

import pytest

from gateway.chat.discord import render as discord
from gateway.chat.slack import outbound as slack
from gateway.model.chat import Reply


@pytest.fixture(params=[slack, discord], ids=["slack", "discord"])
def rendered(request):
    return lambda text: "\n".join(post.text for post in request.param.split(Reply(text)))


@pytest.mark.parametrize(
    ("link", "shown"),
    [
        ("[app.py](/srv/x/app.py:12)", "`app.py:12`"),
        ("[app.py](file:///srv/x/app.py#L12)", "`app.py:12`"),
        ("[app.py](app.py:12:5)", "`app.py:12`"),
        ("[app.py](./src/app.py)", "`app.py`"),
        ("[`src/app.py`](/srv/x/src/app.py#L12-L20)", "`src/app.py:12-20`"),
        ("[app.py:12](/srv/x/app.py)", "`app.py:12`"),
        ("[/srv/x/app.py:12](/srv/x/app.py:12)", "`app.py:12`"),
        ("[file:///srv/x/app.py](file:///srv/x/app.py)", "`app.py`"),
        (r"[\_\_init\_\_.py](/srv/x/__init__.py)", "`__init__.py`"),
        ("[[id].tsx](/srv/x/(shop)/[id].tsx:3)", "`[id].tsx:3`"),
        ("[my notes.md](</srv/x/my notes.md:3>)", "`my notes.md:3`"),
        ('[my notes.md](/srv/my%20notes.md "Notes")', "`my notes.md`"),
        ("[src](/srv/x/src/)", "`src`"),
        ("[app.py](C:\\x\\app.py:12)", "`app.py:12`"),
        ("[the `a[0]` check](/srv/x/app.py:12)", "the `a[0]` check (`app.py:12`)"),
        ("[the guide](docs/setup.md#first)", "the guide (`docs/setup.md`)"),
        ("![a chart](/tmp/out/chart.png)", "a chart (`chart.png`)"),
        ("[Limits](#limits)", "Limits"),
        ("[x](/srv/a%0A%60%E2%80%AEb)", "x (`a???b`)"),
    ],
)
@pytest.mark.parametrize("after", ["", "\n```\ncode\n```"], ids=["simple", "parsed"])
def test_a_local_link_becomes_a_name(rendered, link, shown, after):
    assert rendered(f"See {link}.{after}") == f"See {shown}.{after}"


@pytest.mark.parametrize(
    "text",
    [
        "[docs](https://example.com/app.py#L12) [me](mailto:a@example.com) [call](tel:123)",
        "`[app.py](/srv/x/app.py)`",
        "```\n[app.py](/srv/x/app.py)\n```",
        r"\[app.py](/srv/x/app.py)",
        "handlers[name](event) and grid[0][1](a/b)",
    ],
)
def test_anything_else_stays(rendered, text):
    assert rendered(text) == text


def test_no_path_is_left_in_a_table_or_where_a_long_line_is_cut(rendered):
    link = "[the check](/srv/x/app.py:12)"
    text = rendered(f"| where |\n|-|\n| {link} |\n\n" + f"{link} " * 1000)
    assert "/srv" not in text and text.count("app.py:12") == 1001


def test_a_name_cannot_spell_a_mention():
    (post,) = slack.split(Reply("[x](/a/%3C!channel%3E) [<](#a)!here>"))
    assert "<!" not in post.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See [it][r].\n\n[r]: /srv/x/app.py#L3", "See [it][r].\n\n[r] `app.py:3`"),
        ('> [r]: <file:///srv/my x/app.py> "The app"', "> [r] `app.py`"),
        ("See <file:///srv/x/app.py:3>.", "See `app.py:3`."),
        ("[r]: https://example.com/x", "[r]: https://example.com/x"),
        ("`<file:///srv/x>` and </div>", "`<file:///srv/x>` and </div>"),
    ],
)
@pytest.mark.parametrize("after", ["", "\n\n```\ncode\n```"], ids=["simple", "parsed"])
def test_a_reference_or_a_bare_address_becomes_a_name(text, shown, after):
    assert discord.split(Reply(text + after))[0].text == shown + after
