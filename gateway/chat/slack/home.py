"""The App Home, which shows each person the overview that is meant for them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import structlog

from gateway.chat.slack.api import Json, SlackApi
from gateway.chat.slack.ids import NAME
from gateway.chat.slack.payloads import HomeOpened
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Fatal
from gateway.model.platform import Listener

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

log = structlog.get_logger()

# Slack allows 100 blocks and 250 kB. The rest is for the note that more was left out.
_MAX_BLOCKS = 99
_MAX_BYTES = 200_000
_MAX_INDENT = 8
_STYLES = {"strong": "bold", "heading": "bold", "em": "italic", "code_inline": "code"}
_CUT_SHORT = "There is more than fits here. Send me !status all in a DM."
_NO_OVERVIEW = "The overview could not be made just now. Open this tab to try again."


class AppHome:
    def __init__(self, api: SlackApi, listener: Listener) -> None:
        self._api = api
        self._listener = listener
        self._under_way: set[str] = set()  # the people whose view is being made

    async def publish(self, opened: HomeOpened) -> None:
        if opened.tab != "home" or opened.user in self._under_way:
            return
        self._under_way.add(opened.user)
        try:
            view = await self._view_for(opened)
            await self._api.post("views.publish", user_id=opened.user, view=view)
        except (ChatError, Fatal) as error:
            log.warning("cannot show the App Home", reason=str(error))
        finally:
            self._under_way.remove(opened.user)

    async def _view_for(self, opened: HomeOpened) -> Json:
        """After a failure Slack would go on showing an old overview as if it were new."""
        dm = Place(NAME, opened.channel or opened.user)
        try:
            return home_view((await self._listener.overview(opened.user, dm)).text)
        except Exception:
            log.exception("cannot make the overview for the App Home")
            return home_view(_NO_OVERVIEW)


def home_view(markdown: str) -> Json:
    """A Home view takes no Markdown block. In rich text, no text can turn into a mention."""
    from markdown_it import MarkdownIt  # slow to import
    from markdown_it.tree import SyntaxTreeNode

    tree = SyntaxTreeNode(MarkdownIt("commonmark", {"html": False}).parse(markdown))
    parts: list[Json] = []
    size = 0
    for part in _parts(tree, depth=0):
        size += len(json.dumps(part))
        if size > _MAX_BYTES or len(parts) == _MAX_BLOCKS:
            parts.append(_section([{"type": "text", "text": _CUT_SHORT}]))
            break
        if parts and _continues_list(parts[-1], part):
            parts[-1]["elements"] += part["elements"]
        else:
            parts.append(part)
    return {"type": "home", "blocks": [{"type": "rich_text", "elements": [part]} for part in parts]}


def _parts(parent: SyntaxTreeNode, depth: int) -> Iterator[Json]:
    """One for each paragraph. `depth` is how many lists it is in."""
    for node in parent.children:
        if node.type in ("fence", "code_block"):
            if code := node.content.rstrip("\n"):
                elements = [{"type": "text", "text": code}]
                yield {"type": "rich_text_preformatted", "elements": elements}
        elif node.type not in ("paragraph", "heading"):
            yield from _parts(node, depth + (node.type == "list_item"))
        elif elements := list(_inline(node, frozenset(), url="")):
            yield _list_item(elements, depth) if depth else _section(elements)


def _section(elements: list[Json]) -> Json:
    return {"type": "rich_text_section", "elements": elements}


def _list_item(elements: list[Json], depth: int) -> Json:
    return {
        "type": "rich_text_list",
        "style": "bullet",
        "indent": min(depth - 1, _MAX_INDENT),
        "elements": [_section(elements)],
    }


def _continues_list(previous: Json, part: Json) -> bool:
    return "indent" in part and bool(previous.get("indent") == part["indent"])


def _inline(node: SyntaxTreeNode, styles: frozenset[str], url: str) -> Iterator[Json]:
    if node.type in _STYLES:
        styles |= {_STYLES[node.type]}
    if node.type == "link" and str(node.attrs["href"]).startswith(("https://", "http://")):
        url = str(node.attrs["href"])

    if node.type in ("softbreak", "hardbreak"):
        yield {"type": "text", "text": "\n"}
    elif node.type in ("text", "code_inline") and node.content:
        element: Json = {"type": "link", "url": url} if url else {"type": "text"}
        element["text"] = node.content
        if styles:
            element["style"] = dict.fromkeys(sorted(styles), True)
        yield element
    for child in node.children:
        yield from _inline(child, styles, url)
