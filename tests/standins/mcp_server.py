"""A stdio MCP server that can misbehave. It needs only the standard library, so it starts at once.

Its tools:
    echo      answers `Echo: ` and its `message`
    get_env   answers with its environment, as JSON
    reply     answers with its `result`, as the whole result
    repeat    answers with its `text`, `times` times over
    wait      never answers
    freeze    answers nothing from now on
    crash     exits, with its `message` on stderr
    add_tool  lists another tool, `name`, and says that the list has changed
    ask       sends the client the request `method` with `params`, and answers with the response
"""

import argparse
import json
import os
import sys
import time

NAMES = ("echo", "get_env", "reply", "repeat", "wait", "freeze", "crash", "add_tool", "ask")
PAGE_SIZE = 4


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(content):
    return {"content": [{"type": "text", "text": content}]}


def listing(name):
    schema = {"type": "object", "properties": {"message": {"type": "string"}}}
    return {"name": name, "description": f"The tool {name}.", "inputSchema": schema}


def call(tools, name, arguments):
    match name:
        case "get_env":
            return text(json.dumps(dict(os.environ)))
        case "reply":
            return arguments["result"]
        case "repeat":
            return text(arguments["text"] * arguments["times"])
        case "wait":
            return None
        case "freeze":
            time.sleep(600)
        case "crash":
            sys.exit(arguments["message"])
        case "add_tool":
            tools.append(listing(arguments["name"]))
            send(method="notifications/tools/list_changed")
            return text("Added.")
        case "ask":
            send(id="asked", method=arguments["method"], params=arguments["params"])
            return text(sys.stdin.readline())
    return text(f"Echo: {arguments.get('message', '')}")


def answer(tools, method, params):
    match method:
        case "initialize":
            return {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "scripted", "version": "1"},
            }
        case "tools/list":
            start = int(params.get("cursor") or 0)
            end = start + PAGE_SIZE
            more = {"nextCursor": str(end)} if end < len(tools) else {}
            return {"tools": tools[start:end], **more}
        case "tools/call":
            return call(tools, params["name"], params.get("arguments") or {})
    return {}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--record", help="a file that gets each message, and this process's id")
    parser.add_argument("--tools", type=json.loads, help="the tools to list instead")
    parser.add_argument("--fail-if", help="it exits at its start while this file exists")
    parser.add_argument("--wait-for", help="it answers nothing until this file exists")
    options = parser.parse_args()
    if options.fail_if and os.path.exists(options.fail_if):
        with open(options.fail_if) as reason:
            sys.exit(reason.read())
    while options.wait_for and not os.path.exists(options.wait_for):
        time.sleep(0.02)
    tools = list(map(listing, NAMES)) if options.tools is None else options.tools
    print("A banner, which is not JSON", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if options.record:
            with open(options.record, "a") as record:
                print(json.dumps({"pid": os.getpid(), **message}), file=record)
        if "id" in message:
            result = answer(tools, message["method"], message.get("params") or {})
            if result is not None:
                send(id=message["id"], result=result)


if __name__ == "__main__":
    main()
