"""The least that a client must do to get a warm turn from each agent CLI."""

import asyncio
import itertools
import json
import os
import re
import signal
import time
from contextlib import suppress

from bench.bot import PATIENCE


class Client:
    """`async with` starts the CLI in the site's home and workspace, and opens a session."""

    def __init__(self, site, command):
        self.site, self._command = site, command
        self._ids = itertools.count(1)

    async def __aenter__(self):
        with self.site.log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                env=self.site.env,
                cwd=self.site.workspace,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                limit=2**24,
                start_new_session=True,
            )
        try:
            async with asyncio.timeout(PATIENCE):
                await self.open()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        await self._process.communicate()

    async def turn(self):
        """The seconds from sending a prompt until the CLI says that the turn is over."""
        number, began = next(self._ids), time.monotonic()
        async with asyncio.timeout(PATIENCE):
            answer = await self.prompt(f"PING-{number}")
        took = time.monotonic() - began
        if re.findall(r"ECHO-(\d+)", answer) != [str(number)]:  # some add a notice
            raise RuntimeError(f"{self._command[0]} answered PING-{number} with {answer!r}")
        return took

    async def open(self):
        pass

    async def prompt(self, text):
        raise NotImplementedError

    def send(self, record):
        self._process.stdin.write(json.dumps(record).encode() + b"\n")

    async def read_until(self, is_last):
        records = []
        while line := await self._process.stdout.readline():
            if line.startswith(b"{"):
                records.append(json.loads(line))
                if is_last(records[-1]):
                    return records
        raise RuntimeError(f"{self._command[0]} exited:\n{self.site.log.read_text()[-2000:]}")

    async def call(self, method, **params):
        """A JSON-RPC result, and the records that came before it."""
        number = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        *before, reply = await self.read_until(
            lambda record: record.get("id") == number and "method" not in record
        )
        if "error" in reply:
            raise RuntimeError(f"{self._command[0]} refused {method}: {reply['error']}")
        return reply["result"], before


class Claude(Client):
    async def prompt(self, text):
        self.send({"type": "user", "message": {"role": "user", "content": text}})
        return (await self.read_until(lambda record: record["type"] == "result"))[-1]["result"]


class Codex(Client):
    async def open(self):
        await self.call("initialize", clientInfo={"name": "bench", "version": "1"})
        self.send({"method": "initialized"})
        started, _ = await self.call("thread/start", cwd=str(self.site.workspace))
        self._thread = started["thread"]["id"]

    async def prompt(self, text):
        await self.call("turn/start", threadId=self._thread, input=[{"type": "text", "text": text}])
        records = await self.read_until(lambda record: record.get("method") == "turn/completed")
        items = (r["params"]["item"] for r in records if r.get("method") == "item/completed")
        return "".join(item["text"] for item in items if item["type"] == "agentMessage")


class Acp(Client):
    async def open(self):
        await self.call("initialize", protocolVersion=1, clientCapabilities={})
        opened, _ = await self.call("session/new", cwd=str(self.site.workspace), mcpServers=[])
        self._session = opened["sessionId"]

    async def prompt(self, text):
        prompt = [{"type": "text", "text": text}]
        _, records = await self.call("session/prompt", sessionId=self._session, prompt=prompt)
        updates = (r["params"]["update"] for r in records if r.get("method") == "session/update")
        chunks = (each for each in updates if each["sessionUpdate"] == "agent_message_chunk")
        return "".join(chunk["content"]["text"] for chunk in chunks)


CLIENTS = {
    "claude": (
        Claude,
        "claude -p --input-format stream-json --output-format stream-json --verbose",
    ),
    "codex": (Codex, "codex app-server"),
    "gemini": (Acp, "gemini --acp"),
    "opencode": (Acp, "opencode acp"),
    "copilot": (Acp, "copilot --acp"),
    "acp": (Acp, "claude-agent-acp"),
}


def client(backend, site):
    kind, command = CLIENTS[backend]
    return kind(site, command.split())
