"""The Gemini API."""

import json

from tests.standins.script import INPUT_TOKENS, OUTPUT_TOKENS, text_of

ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
USAGE = {
    "promptTokenCount": INPUT_TOKENS,
    "candidatesTokenCount": OUTPUT_TOKENS,
    "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
}


def read(request):
    body = request.body
    request.system = text_of(body.get("systemInstruction", {}).get("parts"))
    for group in body.get("tools", []):
        for tool in group.get("functionDeclarations") or []:
            request.tools[tool["name"]] = tool.get("parametersJsonSchema", {})
    for content in body["contents"]:
        parts = content["parts"] if content.get("role") == "user" else []
        request.add_user(text_of(parts))
        for part in parts:
            if "functionResponse" in part:
                request.tool_results.append(json.dumps(part["functionResponse"]["response"]))
            request.images += "inlineData" in part


def error(reply):
    fields = {"code": reply.status, "message": f"scripted {reply.status}"}
    return {"error": {**fields, "status": ERRORS.get(reply.status, "INTERNAL"), **reply.error}}


def whole(request, reply):
    return _last(reply, [{"text": "".join(reply.chunks)}, *_calls(reply)])


async def events(request, reply, chunks):
    async for text in chunks:
        yield {"candidates": [_candidate([{"text": text}])]}
    yield _last(reply, _calls(reply) or [{"text": ""}])


def _calls(reply):
    return [{"functionCall": {"name": c.name, "args": json.loads(c.json)}} for c in reply.calls]


def _candidate(parts):
    return {"index": 0, "content": {"role": "model", "parts": parts}}


def _last(reply, parts):
    candidate = {**_candidate(parts), "finishReason": reply.stop or "STOP"}
    return {"candidates": [candidate]} | ({"usageMetadata": USAGE} if reply.usage else {})
