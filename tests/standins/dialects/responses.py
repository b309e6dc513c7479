"""The OpenAI Responses API, which Codex speaks. It always streams."""

from tests.standins import codex
from tests.standins.dialects.chat import error
from tests.standins.script import INPUT_TOKENS, OUTPUT_TOKENS, new_id, text_of

__all__ = ["error", "events", "read"]


def read(request):
    body = request.body
    request.system = body.get("instructions", "")
    for tool in body.get("tools") or []:
        request.tools[tool.get("name", tool["type"])] = tool.get("parameters", {})
    for item in body["input"]:
        if item.get("role") == "user":
            content = item["content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                request.add_user(part.get("text", ""))
                request.images += part.get("type") == "input_image"
        elif item.get("role") in ("system", "developer"):
            request.system += "\n" + text_of(item.get("content"))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            request.tool_results.append(text_of(item["output"]))
    if codex.sent(request):
        codex.read(request)


async def events(request, reply, chunks):
    response = {"id": new_id("resp")}
    yield {"type": "response.created", "response": response}
    items = []
    if reply.chunks:
        item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        async for chunk in chunks:
            yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": chunk}
        text = {"type": "output_text", "text": "".join(reply.chunks), "annotations": []}
        items.append({**item, "status": "completed", "content": [text]})
    for call in reply.calls:
        item = {"type": "function_call", "name": call.name, "arguments": call.json}
        if codex.sent(request):
            item = codex.call_item(call)
        items.append({**item, "id": new_id("fc"), "call_id": call.id})
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    if reply.usage:
        response = {**response, "usage": usage}
    if reply.stop:
        response = {**response, "incomplete_details": {"reason": reply.stop}}
    yield {"type": f"response.{'incomplete' if reply.stop else 'completed'}", "response": response}
