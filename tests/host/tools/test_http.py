"""The team's servers at a URL."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from backends.tools.calls import ToolError
from gateway.host.tools import http
from tests.mcp_servers import everything_over_http
from tests.programs import free_port
from tests.standins.chat import until
from tests.standins.mcp_server import NAMES, answer, listing, text

TOKEN = "t0ken-of-the-wiki-552"


class Remote:
    """The scripted server behind streamable HTTP, with plain JSON for answers."""

    def __init__(self):
        self.session = "first"
        self.status = None  # of every answer, if set
        self.takes_handshake = True
        self.may_answer = asyncio.Event()
        self.requests = []  # the headers and the message of each

    async def handle(self, request):
        if self.status:
            return web.Response(status=self.status, headers={"WWW-Authenticate": "Bearer"})
        if request.method != "POST":
            return web.Response(status=405)
        message = await request.json()
        self.requests.append((request.headers, message))
        if request.headers.get("Mcp-Session-Id", self.session) != self.session:
            return web.Response(status=404)
        if "id" not in message:
            return web.Response(status=202)
        response = {"jsonrpc": "2.0", "id": message["id"], **self._response_to(message)}
        if response.get("result", {}) is None:
            await self.may_answer.wait()
            response["result"] = text("At last.")
        return web.json_response(response, headers={"Mcp-Session-Id": self.session})

    def _response_to(self, message):
        result = answer(list(map(listing, NAMES)), message["method"], message.get("params", {}))
        if self.takes_handshake:
            return {"result": result}
        versions = ["2026-07-28"]
        if message["method"] == "initialize":
            data = {"supported": versions, "requested": message["params"]["protocolVersion"]}
            return {"error": {"code": -32022, "message": "Unsupported version", "data": data}}
        if message["method"] == "server/discover":
            result = {"supportedVersions": versions, "capabilities": {"tools": {}}}
        return {"result": result | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}}

    def received(self, method):
        return [message for _, message in self.requests if message["method"] == method]


@pytest.fixture
async def remote():
    remote, app = Remote(), web.Application()
    app.router.add_route("*", "/mcp", remote.handle)
    async with TestServer(app) as server:
        remote.url = str(server.make_url("/mcp"))
        yield remote
        remote.may_answer.set()


async def test_the_token_goes_to_the_server_and_not_to_the_model(team, remote):
    entry = {"url": remote.url, "headers": {"Authorization": "Bearer ${WIKI}"}}
    team.open(environ={"WIKI": TOKEN}, wiki=entry)
    assert (await team.call("wiki__echo", message=TOKEN)).text == "Echo: [secret]"
    assert {headers["Authorization"] for headers, _ in remote.requests} == {f"Bearer {TOKEN}"}


async def test_a_server_of_the_protocol_without_a_handshake_is_served(team, remote):
    remote.takes_handshake = False
    team.open(wiki={"url": remote.url})
    assert (await team.call("wiki__echo", message="hi")).text == "Echo: hi"


@pytest.mark.parametrize(
    ("status", "entry", "words"),
    [
        (401, {}, "401 Unauthorized. Servers that take only an OAuth login are not served."),
        (401, {"type": "sse"}, "only an OAuth login are not served"),
        (401, {"headers": {"X-Key": TOKEN}}, "Check the token in its headers."),
        (404, {}, "whether its type is http or sse"),
        (503, {}, "HTTP 503"),
    ],
)
async def test_a_refusal_is_explained(team, remote, status, entry, words):
    remote.status = status
    team.open(wiki={"url": remote.url, **entry})
    assert words in (await team.server()).problem


async def test_a_closed_port_is_explained_without_the_key_in_the_url(team):
    team.open(wiki={"url": f"http://127.0.0.1:{free_port()}/mcp?key={TOKEN}"})
    problem = (await team.server()).problem
    assert "cannot be reached" in problem and TOKEN not in problem


async def test_a_token_that_is_revoked_later_takes_the_server_down(team, remote):
    team.open(wiki={"url": remote.url, "headers": {"X-Key": TOKEN}})
    await team.tools()
    remote.status = 401
    with pytest.raises(ToolError, match="Check the token"):
        await team.call("wiki__echo")
    assert "Check the token" in await team.problem()


async def test_after_the_server_restarts_one_call_fails_and_the_next_works(team, remote):
    team.open(wiki={"url": remote.url})
    await team.tools()
    remote.session = "second"
    with pytest.raises(ToolError, match="did nothing"):
        await team.call("wiki__echo", message="one")
    assert (await team.call("wiki__echo", message="two")).text == "Echo: two"
    assert len(remote.received("tools/call")) == 2


async def test_a_call_that_hangs_holds_up_no_other_and_can_be_cancelled(team, remote):
    team.open(wiki={"url": remote.url})
    waiting = asyncio.create_task(team.call("wiki__wait"))
    await until(lambda: remote.received("tools/call"))
    assert (await team.call("wiki__echo", message="hi")).text == "Echo: hi"
    waiting.cancel()
    assert await until(lambda: remote.received("notifications/cancelled"))


async def test_a_check_that_fails_does_not_cut_an_open_call_short(team, remote):
    team.open(time_limits={"between_checks": 0.05}, wiki={"url": remote.url})
    waiting = asyncio.create_task(team.call("wiki__wait"))
    await until(lambda: remote.received("tools/call"))
    remote.status = 503
    assert "HTTP 503" in await team.problem()
    remote.may_answer.set()
    assert (await waiting).text == "At last."


async def test_an_answer_past_the_limit_is_not_read(team, remote, monkeypatch):
    monkeypatch.setattr(http, "MAX_MESSAGE_BYTES", 100_000)
    team.open(wiki={"url": remote.url})
    with pytest.raises(ToolError, match="a message of more than"):
        await team.call("wiki__repeat", text="x", times=1_000_000)
    assert (await team.call("wiki__repeat", text="x", times=3)).text == "xxx"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_the_real_server_answers_and_is_missed_when_it_has_gone(team, kind):
    with everything_over_http(kind) as entry:
        team.open(all=entry)
        assert (await team.call("all__get-sum", a=1, b=2)).text == "The sum of 1 and 2 is 3."
        assert len((await team.call("all__get-tiny-image")).images) == 1
    with pytest.raises(ToolError, match="The server all"):
        await team.call("all__echo", message="hi")
    assert "cannot be reached" in await team.problem()
