import pytest

from gateway.chat.slack.block_text import blocks_text
from gateway.chat.slack.payloads import Block


def test_an_empty_cell_of_a_pasted_table_keeps_its_column():
    def cell(text):
        return {"type": "raw_text", "text": text}

    rows = [[cell("name"), cell("paid"), cell("owes")], [cell("Ann"), None, cell("5")]]
    table = Block.read({"type": "table", "rows": rows})
    assert blocks_text([table]) == "name | paid | owes\nAnn |  | 5"


def plain(text):
    return {"type": "plain_text", "text": text}


def rich(text):
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [section]}


CARD = {
    "type": "card",
    "hero_image": {"type": "image", "alt_text": "a graph"},
    "title": plain("Deploy"),
    "subtitle": plain("api"),
    "body": plain("It failed"),
    "subtext": plain("at noon"),
    "actions": [{"type": "button", "text": plain("Logs"), "url": "https://e.com"}],
}
CARD_TEXT = "[image: a graph]\nDeploy\napi\nIt failed\nat noon\n[Logs](https://e.com)"
TASK = {
    "type": "task_card",
    "title": "Run <tests>",
    "status": "in_progress",
    "details": rich("all"),
    "output": rich("2 failed"),
    "sources": [{"type": "url", "url": "https://e.com/1", "text": "CI"}],
}
TASK_TEXT = "Run &lt;tests&gt; (in progress)\nall\n2 failed\n[CI](https://e.com/1)"
SECTION = {"type": "section", "text": plain("inside")}
POINTS = [{"label": "Mon", "value": 3}, {"label": "Tue", "value": 0}]
OPTIONS = [{"text": plain("Snooze"), "value": "hidden"}]


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (CARD, CARD_TEXT),
        ({"type": "carousel", "elements": [CARD]}, CARD_TEXT),
        (TASK, TASK_TEXT),
        ({"type": "plan", "title": "Plan", "tasks": [TASK]}, f"Plan\n{TASK_TEXT}"),
        ({"type": "container", "title": plain("Box"), "child_blocks": [SECTION]}, "Box\ninside"),
        (
            {"type": "layout", "label": "Grid", "rows": [{"items": [{"block": SECTION}]}]},
            "Grid\ninside",
        ),
        (
            {
                "type": "data_table",
                "caption": "Costs",
                "rows": [[rich("a"), {"type": "raw_number", "value": 5}]],
            },
            "Costs\na | 5",
        ),
        (
            {"type": "data_visualization", "title": "Runs", "chart": {"segments": POINTS}},
            "Runs\nMon: 3, Tue: 0",
        ),
        (
            {"type": "data_visualization", "chart": {"series": [{"name": "api", "data": POINTS}]}},
            "api: Mon: 3, Tue: 0",
        ),
        (
            {
                "type": "video",
                "title": plain("Demo"),
                "title_url": "https://e.com/v",
                "description": plain("2 min"),
            },
            "Demo\nhttps://e.com/v\n2 min",
        ),
        (
            {"type": "image", "title": plain("Load"), "alt_text": "a graph"},
            "Load\n[image: a graph]",
        ),
        (
            {
                "type": "input",
                "label": plain("Then"),
                "element": {"type": "checkboxes", "options": OPTIONS},
            },
            "Then\nSnooze",
        ),
    ],
)
def test_all_that_a_block_shows_is_read(block, text):
    assert blocks_text([Block.read(block)]) == text
