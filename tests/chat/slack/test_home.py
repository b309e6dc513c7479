"""The App Home."""

import json

from gateway.chat.slack.home import home_view
from gateway.model.chat import Place, Reply
from tests.standins.chat import until
from tests.standins.slack_rules import check_home


def parts_of(blocks):
    return [part for block in blocks for part in block["elements"]]


async def test_opening_the_home_tab_publishes_that_persons_overview(chat, rig):
    asked = []

    async def overview(user, dm):
        asked.append((user, dm))
        return Reply("Nothing waits.")

    rig.heard.overview = overview
    chat.open_home(chat.alice, tab="messages")
    chat.open_home(chat.bob)
    homes = await until(lambda: chat.homes)
    assert asked == [(chat.bob, Place("slack", "D0BOB"))]
    assert "Nothing waits." in json.dumps(homes[chat.bob])


async def test_a_failing_overview_ends_nothing(chat, rig):
    async def overview(user, dm):
        raise OSError("a bug")

    rig.heard.overview = overview
    chat.open_home(chat.bob)
    assert "try again" in json.dumps(await until(lambda: chat.homes))
    assert (await rig.hear("next")).text == "next"


def test_markdown_keeps_its_look_and_text_stays_text():
    text = "**Waiting**\n- [fix \\*it\\*](https://e.com/a) `a<b`\n- <!channel> &amp; [x](/srv/x)"
    heading, items = parts_of(home_view(text)["blocks"])
    assert heading["elements"] == [{"type": "text", "text": "Waiting", "style": {"bold": True}}]
    first, second = items["elements"]
    assert first["elements"] == [
        {"type": "link", "url": "https://e.com/a", "text": "fix *it*"},
        {"type": "text", "text": " "},
        {"type": "text", "text": "a<b", "style": {"code": True}},
    ]
    assert {element["type"] for element in second["elements"]} == {"text"}
    assert "".join(element["text"] for element in second["elements"]) == "<!channel> & x"


def test_any_text_makes_a_view_that_slack_takes():
    too_long = ["a paragraph\n\n" * 500, "- [語](https://e.com) *語*\n" * 5000]
    for text in ["", "-\n\n#\n\n```\n```", "1. a\n   - b\n\n> c\n\n    d\n\n---", *too_long]:
        view = home_view(text)
        check_home(view)
        assert ("more than fits" in json.dumps(view)) == (text in too_long)
