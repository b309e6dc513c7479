"""A real model server on loopback: llama.cpp, with the small model that `make tools` installs."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import aiohttp

from tests.programs import TOOLS, free_port, missing, only_in_slow_tests

PROGRAM = TOOLS / "llama/bin/llama-server"
MODEL = TOOLS / "llama/model.gguf"
TEMPLATE = Path(__file__).with_name("llama.jinja")
BRIEF = ("--predict", "64")  # tokens in a reply
ENDLESS = ("--ignore-eos",)  # a reply goes on until the context is full


@dataclass
class Llama:
    url: str
    process: subprocess.Popen

    def kill(self):
        self.process.kill()
        self.process.wait()


@asynccontextmanager
async def llama_server(replies=BRIEF, context=2048):
    only_in_slow_tests("llama.cpp")
    if not (PROGRAM.exists() and MODEL.exists()):
        missing("llama.cpp or its model is not installed: `make tools` needs micromamba or conda")
    port = free_port()
    argv = [
        *(PROGRAM, "--model", MODEL, "--chat-template-file", TEMPLATE, "--offline"),
        *("--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(context)),
        *("--threads", "1", "--parallel", "1", "--temp", "0", "--no-warmup", *replies),
    ]
    with TemporaryFile() as log:
        process = subprocess.Popen(argv, env={}, stdout=log, stderr=log)
        server = Llama(f"http://127.0.0.1:{port}", process)
        try:
            await _until_healthy(server, log)
            yield server
        finally:
            server.kill()


async def _until_healthy(server, log):
    async with aiohttp.ClientSession() as http:
        while server.process.poll() is None:
            with suppress(aiohttp.ClientError):
                async with http.get(f"{server.url}/health") as response:
                    if response.ok:
                        return
            await asyncio.sleep(0.05)
    log.seek(0)
    raise AssertionError(f"llama.cpp did not start:\n{log.read().decode(errors='replace')}")
