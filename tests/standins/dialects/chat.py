"""OpenAI chat completions."""

from tests.standins.script import INPUT_TOKENS, OUTPUT_TOKENS, new_id, text_of

USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def read(request):
    for tool in request.body.get("tools") or []:
        function = tool.get("function", {})
        request.tools[function.get("name", "")] = function.get("parameters", {})
    for message in request.body["messages"]:
        content = message.get("content")
        if message["role"] in ("system", "developer"):
            request.system += text_of(content)
        elif message["role"] == "user":
            request.add_user(text_of(content))
            if isinstance(content, list):
                request.images += sum(part["type"] == "image_url" for part in content)
        elif message["role"] == "tool":
            request.tool_results.append(text_of(content))


def error(reply):
    fields = {"message": f"scripted {reply.status}", "type": "scripted", "code": str(reply.status)}
    return {"error": fields | reply.error}


def whole(request, reply):
    message = {"role": "assistant", "content": "".join(reply.chunks), **_calls(reply)}
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return {**_head(request), "object": "chat.completion", "choices": [choice], **_usage(reply)}


async def events(request, reply, chunks):
    head = {**_head(request), "object": "chat.completion.chunk"}

    def chunk(delta, reason=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant"})
    async for text in chunks:
        yield chunk({"content": text})
    if reply.calls:
        yield chunk(_calls(reply))
    yield {**chunk({}, _finish(reply)), **_usage(reply)}
    yield "[DONE]"


def _head(request):
    return {"id": new_id("chatcmpl"), "created": 0, "model": request.model}


def _calls(reply):
    calls = [
        {"index": i, "id": call.id, "type": "function"}
        | {"function": {"name": call.name, "arguments": call.json}}
        for i, call in enumerate(reply.calls)
    ]
    return {"tool_calls": calls} if calls else {}


def _finish(reply):
    return reply.stop or ("tool_calls" if reply.calls else "stop")


def _usage(reply):
    return {"usage": USAGE} if reply.usage else {}
