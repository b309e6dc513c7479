"""The Anthropic Messages API."""

import json

from tests.standins.script import INPUT_TOKENS, OUTPUT_TOKENS, new_id, text_of

ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def read(request):
    body = request.body
    request.system = text_of(body.get("system"))
    request.tools = {tool["name"]: tool.get("input_schema", {}) for tool in body.get("tools", [])}
    for message in body["messages"]:
        content = message["content"] if message["role"] == "user" else []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "text":
                request.add_user(block["text"])
            elif block["type"] == "tool_result":
                request.tool_results.append(text_of(block.get("content")))
            request.images += block["type"] == "image"


def error(reply):
    kind = ERRORS.get(reply.status, "api_error")
    message = f"scripted {reply.status}"
    return {"type": "error", "error": {"type": kind, "message": message, **reply.error}}


def whole(request, reply):
    text = "".join(reply.chunks)
    content = [{"type": "text", "text": text}] if text else []
    content += [{**_use(call), "input": json.loads(call.json)} for call in reply.calls]
    return {**_message(request, OUTPUT_TOKENS), "content": content, **_stop(reply)}


async def events(request, reply, chunks):
    def block(step, index, **fields):
        return {"type": f"content_block_{step}", "index": index, **fields}

    yield {"type": "message_start", "message": _message(request, 1)}
    if reply.chunks:
        yield block("start", 0, content_block={"type": "text", "text": ""})
        async for chunk in chunks:
            yield block("delta", 0, delta={"type": "text_delta", "text": chunk})
        yield block("stop", 0)
    for index, call in enumerate(reply.calls, int(bool(reply.chunks))):
        yield block("start", index, content_block=_use(call))
        yield block("delta", index, delta={"type": "input_json_delta", "partial_json": call.json})
        yield block("stop", index)
    yield {
        "type": "message_delta",
        "delta": _stop(reply),
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }
    yield {"type": "message_stop"}


def _message(request, output_tokens):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": output_tokens}
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request.model}
    return {**head, "content": [], "usage": usage}


def _use(call):
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}


def _stop(reply):
    return {"stop_reason": reply.stop or ("tool_use" if reply.calls else "end_turn")}
