"""An MCP server on standard streams. Its tool `order` shows a form, and returns the reply."""

import json
import sys

SIZE = {"type": "string", "enum": ["small", "large"]}
FORM = {
    "message": "Which size?",
    "requestedSchema": {"type": "object", "properties": {"size": SIZE}, "required": ["size"]},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "order", "inputSchema": {"type": "object"}}]},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve():
    for line in sys.stdin:
        message = json.loads(line)
        method = message.get("method")
        if method in RESULTS:
            send(id=message["id"], result=RESULTS[method])
        elif method == "tools/call":
            send(id=json.dumps(message["id"]), method="elicitation/create", params=FORM)
        elif method is None:
            content = [{"type": "text", "text": json.dumps(message.get("result"))}]
            send(id=json.loads(message["id"]), result={"content": content})
        elif "id" in message:
            send(id=message["id"], error={"code": -32601, "message": "No such method"})


if __name__ == "__main__":
    serve()
