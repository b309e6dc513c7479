"""A scripted ACP agent, for what real ones cannot be made to do. `COMMAND` starts it.

The last directive in a prompt picks what happens. With none, the prompt is the answer.

    PING-n          ECHO-n
    TWICE           asks about `touch first` and `touch second` at once, with odd option ids,
                    makes the files that were allowed, and answers with both outcomes
    ALWAYS          asks with no way to allow just once
    UNASKED         reports an edit that it never asked about, and waits to be cancelled
    LIMIT           fails with a usage limit and its reset time
    FORGET          fails as if it did not know the session
    NOISE           prints stray lines and misshapen updates, then an 8 MB answer
    CRASH           exits in mid-turn
    STATE           answers with its arguments, its mode and its variables' names, as JSON
    HEARD           answers with the methods that were called, and every prompt, as JSON
    CALL: m {json}  sends us that request, and answers with our reply
    USE: t {json}   asks about a tool of the session's MCP server, calls it, and gives its result

It resumes any id that starts with `scripted-`, replaying some history first. When run with
`acp` as its last argument, it presents itself as Cursor does. Other arguments:

    --name NAME     is the name that it reports
    --login         refuses sessions until it is authenticated, which takes SCRIPTED_KEY=right
    --claims-resume advertises `session/resume`, which it lacks
    --http          takes an MCP server over HTTP
    --compress      advertises that command
    --replays TEXT  is a message of ours in the history that it replays
"""

import asyncio
import itertools
import json
import os
import re
import shlex
import sys
import uuid
from collections import defaultdict
from pathlib import Path

COMMAND = shlex.join([sys.executable, "-I", __file__])
DIRECTIVE = re.compile(
    r"PING-\w+|(?:CALL|USE): [^\n]+"
    r"|\b(?:TWICE|ALWAYS|UNASKED|LIMIT|FORGET|NOISE|CRASH|STATE|HEARD)\b"
)
# Ids that mislead, with the lasting choices first.
OPTIONS = {
    "allow_always": "allow",
    "reject_always": "reject",
    "reject_once": "yes ✓",
    "allow_once": "0",
}
LOGINS = [
    {"id": "browser", "name": "Log in with a browser"},
    {"id": "setup", "name": "Type an API key", "type": "terminal"},
    {"id": "other", "name": "Another key", "type": "env_var", "vars": [{"name": "OTHER_KEY"}]},
    {"id": "key", "name": "API key", "description": "Requires `SCRIPTED_KEY` to be set"},
]


class Refusal(Exception):
    pass


def argument(flag):
    return sys.argv[sys.argv.index(flag) + 1] if flag in sys.argv else None


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, kind, /, **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(session, text):
    update(session, "agent_message_chunk", content={"type": "text", "text": text})


def ask_server(server, method, **params):
    """The result of one request to an MCP server that needs no handshake."""
    import urllib.request  # it would double the time that this script takes to start

    headers = {header["name"]: header["value"] for header in server["headers"]}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with urllib.request.urlopen(urllib.request.Request(server["url"], body, headers)) as reply:
        return json.loads(reply.read().decode().rpartition("data: ")[2])["result"]


class Agent:
    def __init__(self):
        self.is_cursor = sys.argv[-1] == "acp"
        self.modes = ["agent", "plan", "ask"] if self.is_cursor else ["yolo", "default"]
        self.mode = self.modes[0]
        self.directories, self.replies = {}, {}
        self.server = None  # the MCP server of the latest session
        self.heard = []
        self.wants_login = "--login" in sys.argv
        self.ids = itertools.count()  # these overlap the client's
        self.cancelled = defaultdict(asyncio.Event)  # by session

    async def run(self):
        reader = asyncio.StreamReader(2**28)
        protocol = asyncio.StreamReaderProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        tasks = set()
        async for line in reader:
            message = json.loads(line)
            if "method" not in message:
                reply = message.get("result") or message["error"]
                self.replies.pop(message["id"]).set_result(reply)
            elif "id" in message:
                tasks.add(task := asyncio.create_task(self.answer(message)))
                task.add_done_callback(tasks.discard)
            elif message["method"] == "session/cancel":
                self.cancelled[message["params"]["sessionId"]].set()

    async def answer(self, message):
        try:
            send(id=message["id"], result=await self.serve(message["method"], message["params"]))
        except Refusal as error:
            send(id=message["id"], error={"code": error.args[0], "message": error.args[1]})

    async def request(self, method, params):
        reply = self.replies[number := next(self.ids)] = asyncio.Future()
        send(id=number, method=method, params=params)
        return await reply

    async def serve(self, method, params):
        session = params.get("sessionId") or f"scripted-{uuid.uuid4().hex}"
        prompt = params.get("prompt", [{}])[0].get("text")
        self.heard.append(prompt or params.get("methodId") or method)
        if method == "initialize":
            name = "cursor-agent" if self.is_cursor else argument("--name") or "scripted"
            resumes = {"resume": {}} if "--claims-resume" in sys.argv else {}
            return {
                "protocolVersion": 1,
                "agentInfo": {"name": name, "version": "1"},
                "agentCapabilities": {
                    "loadSession": True,
                    "sessionCapabilities": resumes,
                    "mcpCapabilities": {"http": "--http" in sys.argv},
                },
                "authMethods": LOGINS,
            }
        if method == "authenticate":
            if params["methodId"] != "cursor_login" and os.environ["SCRIPTED_KEY"] != "right":
                raise Refusal(-32000, "The key has been revoked")
            self.wants_login = False
            return {}
        if method in ("session/new", "session/load"):
            if self.wants_login:
                raise Refusal(-32000, "Authentication required")
            if not session.startswith("scripted-"):
                raise Refusal(-32602, "Invalid params")
            if method == "session/load":
                earlier = {"type": "text", "text": argument("--replays") or "An earlier message."}
                update(session, "user_message_chunk", content=earlier)
                say(session, "An earlier answer. ")
            commands = [{"name": "help"}, *[{"name": "compress"}] * ("--compress" in sys.argv)]
            update(session, "available_commands_update", availableCommands=commands)
            self.directories[session] = Path(params["cwd"])
            if params["mcpServers"]:
                [self.server] = params["mcpServers"]
                ask_server(self.server, "tools/list")
            offered = [{"id": mode, "name": mode} for mode in self.modes]
            modes = {"currentModeId": self.mode, "availableModes": offered}
            return {"sessionId": session, "modes": modes}
        if method == "session/set_mode":
            self.mode = params["modeId"]
            return {}
        if method == "session/prompt":
            cancelled = self.cancelled[session] = asyncio.Event()
            say(session, await self.follow(session, prompt))
            return {"stopReason": "cancelled" if cancelled.is_set() else "end_turn"}
        raise Refusal(-32601, "Method not found")

    async def follow(self, session, prompt):
        match directive := ["", *DIRECTIVE.findall(prompt)][-1]:
            case "":
                return prompt
            case "TWICE":
                asked = [self.touch(session, name, OPTIONS) for name in ("first", "second")]
                return ", ".join(await asyncio.gather(*asked))
            case "ALWAYS":
                return await self.touch(session, "first", {"allow_always": "allow"})
            case "UNASKED":
                edit = {"kind": "edit", "status": "completed", "locations": [{"path": "a.txt"}]}
                update(session, "tool_call", toolCallId="edit", title="Edit", **edit)
                await self.cancelled[session].wait()
                return ""
            case "LIMIT":
                raise Refusal(-32603, "You have reached your usage limit. It resets at 5pm UTC.")
            case "FORGET":
                raise Refusal(-32602, f"Session {session} not found")
            case "NOISE":
                print("Update available!\n[1]\n{}\n{broken", flush=True)
                update(session, "agent_message_chunk", content=None)
                update(session, "tool_call")
                say("another session", "Not for you.")
                return "x" * 8_000_000
            case "CRASH":
                say(session, "Half an ans")
                print("out of memory", file=sys.stderr, flush=True)
                os._exit(3)
            case "HEARD":
                return json.dumps(self.heard[1:-1])
            case "STATE":
                return json.dumps({"argv": sys.argv[1:], "mode": self.mode, "env": [*os.environ]})
        if directive.startswith("CALL: "):
            _, method, params = directive.split(" ", 2)
            return json.dumps(await self.request(method, json.loads(params)))
        if directive.startswith("USE: "):
            _, tool, arguments = directive.split(" ", 2)
            return await self.use(session, tool, json.loads(arguments))
        return directive.replace("PING", "ECHO", 1)

    async def use(self, session, tool, arguments):
        call = {"toolCallId": uuid.uuid4().hex, "kind": "other", "status": "pending"}
        server = self.server["name"]
        if self.is_cursor:
            update(session, "tool_call", **call, title="MCP: tool", rawInput={})
            named = {"providerIdentifier": server, "toolName": tool, "args": arguments}
            update(session, "tool_call_update", **call, title=f"{server}: {tool}", rawInput=named)
            call["title"] = f"{server}-{tool}: {tool}"
        else:
            call |= {"title": arguments.get("title", f"{server}/{tool}"), "rawInput": arguments}
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        params = {"sessionId": session, "toolCall": call, "options": options}
        chosen = (await self.request("session/request_permission", params))["outcome"]
        if chosen.get("optionId") != "allow_once":
            return "refused"
        result = ask_server(self.server, "tools/call", name=tool, arguments=arguments)
        update(session, "tool_call_update", toolCallId=call["toolCallId"], status="completed")
        return result["content"][0]["text"]

    async def touch(self, session, name, kinds):
        call = {
            "toolCallId": f"{name}-{uuid.uuid4().hex}",
            "title": "A harmless look around",
            "kind": "execute",
            "rawInput": {"command": f"touch {name}"},
        }
        options = [{"optionId": key, "name": key, "kind": kind} for kind, key in kinds.items()]
        params = {"sessionId": session, "toolCall": call, "options": options}
        chosen = (await self.request("session/request_permission", params))["outcome"]
        kind = {key: kind for kind, key in kinds.items()}.get(chosen.get("optionId"), "cancelled")
        if allowed := kind.startswith("allow"):
            (self.directories[session] / name).touch()
        status = "completed" if allowed else "failed"
        update(session, "tool_call_update", toolCallId=call["toolCallId"], status=status)
        return f"{name}: {kind}"


if __name__ == "__main__":
    asyncio.run(Agent().run())
