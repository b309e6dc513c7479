"""A server that sends exactly the events that a test gives it, and those events in each API."""

import json

from aiohttp import web

DROP = object()  # among events: the connection is lost here


class Scripted:
    """Each reply is a response or a list of events."""

    def __init__(self):
        self.replies, self.bodies, self.headers = [], [], []

    async def handle(self, request):
        self.bodies.append(await request.json())
        self.headers.append(request.headers)
        reply = self.replies.pop(0)
        if not isinstance(reply, list):
            return reply
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in reply:
            if event is DROP:
                request.transport.close()
                break
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return response


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def message(*blocks, stop="end_turn", **usage):
    events = [{"type": "message_start", "message": {"usage": usage}}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
    end = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 7, "input_tokens": None}}
    return [*events, {"type": "message_delta", **end}]


def response(*items, ending="completed", **fields):
    events = []
    for item in items:
        for part in item.get("content", ()):
            if part["type"] == "output_text":
                events.append({"type": "response.output_text.delta", "delta": part["text"]})
        events.append({"type": "response.output_item.done", "item": item})
    return [*events, {"type": f"response.{ending}", "response": fields}]


def output_message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return item | {"content": content} | fields


def answer(agent, text):
    block = [{"type": "text", "text": ""}, {"type": "text_delta", "text": text}]
    chunks = [chunk(content=text), chunk("stop")]
    return agent.pick(message(block), chunks, response(output_message(text)))


def rejection(text, status=400, **headers):
    return web.json_response({"error": {"message": text}}, status=status, headers=headers)
