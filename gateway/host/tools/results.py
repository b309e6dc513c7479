"""From a server's result to what a model is given: bounded text with no secrets, and images."""

from __future__ import annotations

import base64
import json
from typing import Any

from backends.text import clip, paragraphs
from backends.toolbox import ToolOutput
from backends.tools.calls import MAX_OUTPUT, ROOM_FOR_NOTE, Image, ToolError, as_image
from gateway.masking import Masker

MAX_IMAGES = 4


def output_of(result: dict[str, Any], masker: Masker) -> ToolOutput:
    """Raises `ToolError` for a result that reports an error."""
    blocks = result.get("content", [])
    images: list[Image] = []
    parts = [_text_of(block, images) for block in blocks]
    if "structuredContent" in result:
        parts.append(_unless_repeated(result["structuredContent"], blocks))
    # The masker also finds a secret that the cut goes through.
    text = masker.mask(clip(paragraphs(*parts), MAX_OUTPUT - ROOM_FOR_NOTE))
    if result.get("isError"):
        raise ToolError(text or "The tool failed, and did not say why.")
    return ToolOutput(text or "The tool gave no output.", tuple(images))


def _text_of(block: dict[str, Any], images: list[Image]) -> str:
    """The block as text. An image goes into `images`, and its text says so."""
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "data": str(data)}:
            return _attach(data, images)
        case {"type": "resource", "resource": {"uri": uri, "text": text}}:
            return f"[The resource {uri}]\n{text}"
        case {"type": "resource", "resource": {"uri": uri, "blob": data} as resource}:
            return f"[The resource {uri}]\n{_blob(data, resource.get('mimeType', ''), images)}"
        case {"type": "resource_link", "uri": uri, "name": name}:
            return f"[A link to {name}: {uri}] {block.get('description', '')}".strip()
    return f"[Content of the type {block['type']} was left out: it cannot be passed on.]"


def _blob(data: str, media_type: str, images: list[Image]) -> str:
    if media_type.startswith("image/"):
        return _attach(data, images)
    try:
        text = base64.b64decode(data).decode()
        if "\0" not in text:
            return text
    except ValueError:
        pass
    return f"[Binary data was left out: {media_type or 'of an unknown type'}.]"


def _attach(data: str, images: list[Image]) -> str:
    if len(images) == MAX_IMAGES:
        return f"[An image was left out: a result may have {MAX_IMAGES}.]"
    try:
        images.append(as_image(base64.b64decode(data)))
    except ToolError as error:
        return f"[An image was left out: {error}.]"
    except ValueError:
        return "[An image was left out: it is not valid base64.]"
    return f"[Image {len(images)} is attached.]"


def _unless_repeated(structured: object, blocks: list[dict[str, Any]]) -> str:
    """The structured content as JSON, or nothing if a text block has the same data.

    Most servers give the data as text too, but some give only a summary there.
    """
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    # A value that is no object comes wrapped in one, as in {"result": 3}.
    wrapped = list(structured.values()) if isinstance(structured, dict) else None
    for text in texts:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            value = text
        if structured == value or wrapped in ([value], [text]):
            return ""
    return json.dumps(structured, ensure_ascii=False)
