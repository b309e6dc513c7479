"""The text in Slack's blocks, as Markdown. Mentions and entities stay in Slack's encoding."""

from gateway.chat.slack.api import Json
from gateway.chat.slack.encoding import escape
from gateway.chat.text import join_lines
from gateway.text import fence_for

_STYLE_MARKS = {"code": "`", "bold": "**", "italic": "_", "strike": "~~"}  # innermost first


def block_text(block: Json | None) -> str:
    """The text of a block, or of an element in one."""
    if not block:
        return ""
    children = block.get("elements") or []
    match block.get("type"):
        case "rich_text":
            return join_lines(block_text(child).removesuffix("\n") for child in children)
        case "rich_text_section":
            return _section(children)
        case "rich_text_quote":
            return "&gt; " + _section(children).replace("\n", "\n&gt; ")
        case "rich_text_preformatted":
            return _code_block(children)
        case "rich_text_list":
            return _list(block, children)
        case "table":
            return join_lines(_table_row(row) for row in block.get("rows") or ())
        case "markdown" | "raw_text":
            return escape(block.get("text", ""))
        case "image":
            return f"[image: {escape(block.get('alt_text', ''))}]"
        case "button":
            return _button(block)
        case _:
            return _any_text(block, children)


def _section(elements: list[Json]) -> str:
    return "".join(_styled(element) for element in elements)


def _code_block(elements: list[Json]) -> str:
    code = "".join(_inline(element, in_code=True) for element in elements)
    fence = fence_for(code)
    return f"{fence}\n{code}\n{fence}"


def _list(block: Json, items: list[Json]) -> str:
    indent = "    " * block.get("indent", 0)
    first_number = block.get("offset", 0) + 1
    lines = []
    for number, item in enumerate(items, first_number):
        marker = f"{number}." if block.get("style") == "ordered" else "-"
        lines.append(f"{indent}{marker} {block_text(item)}")
    return join_lines(lines)


def _table_row(cells: list[Json]) -> str:
    return " | ".join(block_text(cell) for cell in cells)


def _button(button: Json) -> str:
    label = block_text(button.get("text"))
    return f"[{label}]({button['url']})" if "url" in button else f"[{label}]"


def _any_text(block: Json, children: list[Json]) -> str:
    """Whatever text a block of another type holds, including types that Slack adds later."""
    text = block.get("text")
    parts = [text if isinstance(text, str) else block_text(text)]
    parts += [block_text(field) for field in block.get("fields") or ()]
    parts += [block_text(child) for child in children]
    parts.append(block_text(block.get("accessory")))
    return join_lines(parts)


def _styled(element: Json) -> str:
    """An inline element with its styles as Markdown marks."""
    style = element.get("style") or {}
    is_code = bool(style.get("code"))
    text = _inline(element, in_code=is_code)
    if element.get("type") not in ("text", "link") or not text.strip():
        return text

    # Except in code, Markdown wants the spaces at either end outside the marks.
    core = text if is_code else text.strip()
    marked = core
    for name, mark in _STYLE_MARKS.items():
        if style.get(name):
            marked = f"{mark}{marked}{mark}"
    return text.replace(core, marked, 1)


def _inline(element: Json, in_code: bool) -> str:
    """An inline element without its styles. In code, a link is only the text that was typed."""
    match element.get("type"):
        case "user":
            return f"<@{element['user_id']}>"
        case "channel":
            return f"<#{element['channel_id']}>"
        case "usergroup":
            return f"<!subteam^{element['usergroup_id']}>"
        case "broadcast":
            return f"<!{element['range']}>"
        case "emoji":
            return f":{element['name']}:"
        case "link" if not in_code and element.get("text"):
            url = escape(element["url"]).replace("|", "%7C")
            return f"<{url}|{escape(element['text'])}>"
    for key in ("text", "url", "fallback", "value"):
        if value := element.get(key):
            return escape(str(value))
    return ""
