"""The text in Slack's blocks, as Markdown. Mentions and entities stay in Slack's encoding."""

from collections.abc import Iterable

from gateway.chat.slack.encoding import escape
from gateway.chat.slack.payloads import Block, Chart, ChartPoint, Style
from gateway.chat.text import join_lines
from gateway.text import fence_for


def blocks_text(blocks: Iterable[Block]) -> str:
    return join_lines(_block_text(block) for block in blocks)


def _block_text(block: Block) -> str:
    """The text of a block, or of an element in one."""
    match block.type:
        case "rich_text":
            return join_lines(_block_text(child).removesuffix("\n") for child in block.elements)
        case "rich_text_section":
            return _section(block)
        case "rich_text_quote":
            return "&gt; " + _section(block).replace("\n", "\n&gt; ")
        case "rich_text_preformatted":
            return _code_block(block)
        case "rich_text_list":
            return _list(block)
        case "markdown" | "raw_text" | "raw_number":
            return escape(_own_text(block) or block.value)
        case "image":
            return join_lines([_part_text(block.title), f"[image: {escape(block.alt_text)}]"])
        case "button" | "url":
            return _button(block)
        case _:
            return _any_text(block)


def _own_text(block: Block) -> str:
    """Some types hold their text directly, and others in an element."""
    return block.text if isinstance(block.text, str) else _block_text(block.text)


def _section(block: Block) -> str:
    return "".join(_styled(element) for element in block.elements)


def _code_block(block: Block) -> str:
    code = "".join(_inline(element, in_code=True) for element in block.elements)
    fence = fence_for(code)
    return f"{fence}\n{code}\n{fence}"


def _list(block: Block) -> str:
    indent = "    " * block.indent
    lines = []
    for number, item in enumerate(block.elements, block.offset + 1):
        marker = f"{number}." if block.style == "ordered" else "-"
        lines.append(f"{indent}{marker} {_block_text(item)}")
    return join_lines(lines)


def _row(row: tuple[Block | None, ...] | Block) -> str:
    if isinstance(row, Block):
        return _block_text(row)
    return " | ".join(_part_text(cell) for cell in row)


def _chart(chart: Chart) -> str:
    lines = [f"{series.name}: {_points(series.data)}" for series in chart.series]
    return escape(join_lines([_points(chart.segments), *lines]))


def _points(points: Iterable[ChartPoint]) -> str:
    return ", ".join(f"{point.label}: {point.value}" for point in points)


def _button(button: Block) -> str:
    label = _own_text(button)
    return f"[{label}]({button.url})" if button.url else f"[{label}]"


def _any_text(block: Block) -> str:
    """Whatever text a block of another type holds, including types that Slack adds later."""
    title = _part_text(block.rich_text_title or block.title)
    if block.status:
        title += f" ({escape(block.status.replace('_', ' '))})"
    above = (block.title_url, block.label, block.caption, block.subtitle, block.description)
    below = (
        *(block.body, block.details, block.output, block.element, block.block),
        *(*block.fields, *block.elements, *block.child_blocks, *block.items, *block.tasks),
        *(*block.options, block.accessory, block.hint, block.subtext),
        *(*block.sources, *block.actions),
    )
    return join_lines(
        [
            _part_text(block.hero_image),
            title,
            *map(_part_text, above),
            _own_text(block),
            *map(_row, block.rows),
            _chart(block.chart) if block.chart else "",
            *map(_part_text, below),
        ]
    )


def _part_text(part: str | Block | None) -> str:
    """A part that is a bare string is plain text."""
    return _block_text(part) if isinstance(part, Block) else escape(part or "")


def _styled(element: Block) -> str:
    """An inline element with its styles as Markdown marks."""
    style = element.style
    if not isinstance(style, Style):
        return _inline(element, in_code=False)
    text = _inline(element, in_code=style.code)
    if element.type not in ("text", "link") or not text.strip():
        return text

    # Except in code, Markdown wants the spaces at either end outside the marks.
    core = text if style.code else text.strip()
    marked = core
    innermost_first = {"`": style.code, "**": style.bold, "_": style.italic, "~~": style.strike}
    for mark, applies in innermost_first.items():
        if applies:
            marked = f"{mark}{marked}{mark}"
    return text.replace(core, marked, 1)


def _inline(element: Block, in_code: bool) -> str:
    """An inline element without its styles. In code, a link is only the text that was typed."""
    text = _own_text(element)
    match element.type:
        case "user" if element.user_id:
            return f"<@{element.user_id}>"
        case "channel" if element.channel_id:
            return f"<#{element.channel_id}>"
        case "usergroup" if element.usergroup_id:
            return f"<!subteam^{element.usergroup_id}>"
        case "broadcast" if element.range:
            return f"<!{element.range}>"
        case "emoji" if element.name:
            return f":{element.name}:"
        case "link" if element.url and text and not in_code:
            url = escape(element.url).replace("|", "%7C")
            return f"<{url}|{escape(text)}>"
    return escape(text or element.url or element.fallback or element.value)
