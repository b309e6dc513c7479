from gateway.chat.slack.block_text import blocks_text
from gateway.chat.slack.payloads import Block


def test_an_empty_cell_of_a_pasted_table_keeps_its_column():
    def cell(text):
        return {"type": "raw_text", "text": text}

    rows = [[cell("name"), cell("paid"), cell("owes")], [cell("Ann"), None, cell("5")]]
    table = Block.read({"type": "table", "rows": rows})
    assert blocks_text([table]) == "name | paid | owes\nAnn |  | 5"
