"""A real command in a closed sandbox asks for a host, on either runner."""

import asyncio
import os
from dataclasses import replace

import pytest

from backends.sandbox import Needs
from backends.types import Access, ToolStatus
from gateway.model.connections import is_connection
from tests.host.scripted import (
    ALLOW,
    CAPABLE,
    DENY,
    Scripted,
    bash,
    finish,
    make_settings,
    outcome_of,
    spec,
    until,
)
from tests.runners.test_contract import local, temporal

pytestmark = pytest.mark.slow

ADDRESS = "127.0.0.2"  # programs inside keep 127.0.0.1 from the proxy


@pytest.fixture
async def server():
    """The host and port of a web server of the test's own."""

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nFetched")
        writer.close()

    async with await asyncio.start_server(serve, ADDRESS, 0) as listening:
        yield f"{ADDRESS}:{listening.sockets[0].getsockname()[1]}"


def curl(server, give_up=None):
    async def step(request, on_event, authorize):
        argv = ["curl", "-fs", f"http://{server}/"]
        tool_call = bash("curl", " ".join(argv))
        assert (await authorize(tool_call)).allowed
        env = {"PATH": os.environ["PATH"]}
        command = request.sandbox.enclose(argv, request.directory, env, Needs())
        process = await asyncio.create_subprocess_exec(
            *command.argv, env=command.env, stdout=asyncio.subprocess.PIPE
        )
        if give_up:
            await give_up.wait()
            process.kill()
        output, _ = await process.communicate()
        await on_event(replace(tool_call, status=ToolStatus.DONE))
        return output.decode() or "Failed"

    return step


@pytest.mark.parametrize("open_runner", [local, temporal])
async def test_a_host_is_allowed_late_granted_and_denied(tmp_path, server, open_runner):
    (tmp_path / "work").mkdir()
    give_up = asyncio.Event()
    steps = [curl(server, give_up), *3 * [curl(server)], "Told"]
    agent = Scripted(*steps, capabilities=replace(CAPABLE, sandbox=True))
    settings = make_settings(tmp_path, sandbox="bubblewrap")
    closed = {"access": Access.AUTO, "within_boundary": True}

    async with open_runner(settings, tmp_path / "work", {"claude": agent}) as runner:
        turn = spec(**closed)
        await runner.start(turn)
        (card,) = (await until(runner, turn, lambda progress: progress.requests)).requests
        assert card.subject.command == f"curl -fs http://{server}/"
        assert card.grant == f"connect to {server} on the agent's machine"
        give_up.set()
        waiting = await until(runner, turn, lambda progress: progress.notices)
        assert (waiting.notices, waiting.requests) == (("Failed",), (card,))
        assert (await outcome_of(runner, turn, ALLOW)).text == "Fetched"
        assert f"- {server} is allowed now." in agent.requests[-1].prompt

        granted = await finish(runner, spec(always_allowed=(card.grant,), **closed))
        assert granted.text == "Fetched"
        assert [each.by for each in granted.tools if is_connection(each.call)] == ["always allowed"]

        assert (await finish(runner, spec(**closed), DENY)).text == "Failed\n\nTold"
        assert f"- {server} was refused" in agent.requests[-1].prompt
