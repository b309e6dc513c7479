import asyncio
import contextlib
import gzip
import socket

import aiohttp
import pytest
from aiohttp import web
from structlog.testing import capture_logs

from backends.sandbox import ModelRoute
from gateway.host.network.transport.dialer import trusted_certificates
from gateway.host.network.transport.relay import MAX_ERROR_BYTES
from tests.host.network.wires import OUTSIDE, certified, hello, raw_server, switched, web_server

KEY = "the/real+key"
PLACEHOLDER = "placeholder-for-vendor"
MESSAGES = "/model/vendor/v1/messages"


def route(url, key=KEY):
    return ModelRoute(name="vendor", url=url, key=key, paths=("/v1/messages*",))


@contextlib.asynccontextmanager
async def relayed(vendor):
    async with (
        web_server(vendor) as port,
        switched(routes=[route(f"http://{OUTSIDE}:{port}/api/")]) as inside,
    ):
        yield inside


def session(inside):
    return aiohttp.ClientSession(f"http://127.0.0.1:{inside.port}", auto_decompress=False)


async def test_the_key_is_added_outside_and_bodies_are_untouched():
    seen = []
    packed = gzip.compress(b"words")

    async def vendor(request):
        seen.append((request, request.transport, await request.read()))
        return web.Response(body=packed, headers={"Content-Encoding": "gzip", "Set-Cookie": "a=b"})

    headers = {"Authorization": f"Bearer {PLACEHOLDER}", "Content-Encoding": "gzip"}
    async with relayed(vendor) as inside:
        for chunked in (None, True):
            async with session(inside) as client:
                url = f"{MESSAGES}?key={PLACEHOLDER}&echo={PLACEHOLDER}"
                response = await client.post(url, data=packed, headers=headers, chunked=chunked)
                assert await response.read() == packed
                assert response.headers["Content-Encoding"] == "gzip"
    for request, transport, body in seen:
        assert (request.path, body) == ("/api/v1/messages", packed)
        assert dict(request.query) == {"key": KEY, "echo": PLACEHOLDER}
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        assert request.host.startswith(OUTSIDE) and "Cookie" not in request.headers
        assert transport is seen[0][1]


async def test_events_arrive_as_they_come_and_a_hang_up_reaches_the_vendor():
    has_ended = asyncio.Event()

    async def vendor(request):
        response = web.StreamResponse()
        await response.prepare(request)
        try:
            await response.write(b"data: first\n\n")
            await asyncio.Event().wait()
        finally:
            has_ended.set()

    async with relayed(vendor) as inside:
        reader, writer = await inside.send(f"GET {MESSAGES} HTTP/1.1\r\nHost: a\r\n\r\n")
        assert (await reader.readuntil(b"data: first")).startswith(b"HTTP/1.1 200")
        writer.close()
        await has_ended.wait()


async def test_only_the_routes_paths_pass():
    tricks = ["/../files", "/%2e%2e/files", "/..;/files", "\\..\\files", "//files", "/..", "#a"]
    statuses = {f"GET {MESSAGES}{trick}": "403" for trick in tricks}
    statuses |= {
        "GET /model/vendor/v1/files?/v1/messages": "403",
        "GET /model/vendor": "403",
        "GET /model/vendor@other.test/v1/messages": "404",
        f"TRACE {MESSAGES}": "405",
        f"GET {MESSAGES}/model-2.5:count?a=/../b": "200",
        f"HEAD {MESSAGES}": "200",
    }
    async with relayed(hello) as inside:
        assert {each: (await inside.ask(each)).split()[1] for each in statuses} == statuses
        assert "no WebSockets" in await inside.ask(f"GET {MESSAGES}", "Upgrade: websocket")


@pytest.mark.parametrize(
    ("encoding", "body", "shown"),
    [
        ("identity", f"Bad key {KEY}".encode(), f"Bad key {PLACEHOLDER}"),
        ("identity", rb"the\/real+key the%2Freal%2Bkey", f"{PLACEHOLDER} {PLACEHOLDER}"),
        ("gzip", gzip.compress(f"Bad key {KEY}".encode()), f"Bad key {PLACEHOLDER}"),
        ("br", KEY.encode(), "left out"),
        ("gzip", gzip.compress(bytes(MAX_ERROR_BYTES + 1)), "left out"),
        ("identity", bytes(MAX_ERROR_BYTES + 1), "left out"),
    ],
    ids=["plain", "escaped", "gzip", "unreadable", "swelling", "long"],
)
async def test_the_key_never_comes_back(encoding, body, shown):
    async def vendor(request):
        headers = {"Content-Encoding": encoding, "Echo": KEY}
        headers["Asked-For"] = request.headers["Accept-Encoding"]
        return web.Response(status=401, reason=KEY, body=body, headers=headers)

    async with relayed(vendor) as inside:
        response = await inside.ask(f"GET {MESSAGES}", "Accept-Encoding: br, gzip")
    assert response.startswith("HTTP/1.1 401")
    assert shown in response and "Asked-For: gzip\r\n" in response
    assert "real" not in response and "Content-Encoding" not in response


async def test_a_password_in_the_url_stays_outside_too():
    seen = []

    async def vendor(request):
        seen.append(request.headers["Authorization"])
        return web.Response(status=401, text=f"{seen[0]} long-password")

    async with web_server(vendor) as port:
        url = f"http://alice:long-password@{OUTSIDE}:{port}"
        async with switched(routes=[route(url, key="")]) as inside:
            response = await inside.ask(f"GET {MESSAGES}", "Authorization: Bearer none")
    assert seen == ["Basic YWxpY2U6bG9uZy1wYXNzd29yZA=="]
    assert response.endswith(f"Basic {PLACEHOLDER} {PLACEHOLDER}")


async def test_a_vendor_may_answer_before_the_body_has_come():
    async with relayed(hello) as inside:
        with capture_logs() as logged:
            head = f"POST {MESSAGES} HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"
            reader, _ = await inside.send(head + "half")
            assert (await reader.read()).endswith(b"hello")
    assert logged == []


async def test_a_redirect_is_not_followed():
    async def vendor(request):
        return web.Response(
            status=307, headers={"Location": f"/other?{request.url.raw_query_string}"}
        )

    async with relayed(vendor) as inside:
        response = await inside.ask(f"GET {MESSAGES}?key={PLACEHOLDER}")
    assert response.startswith("HTTP/1.1 307")
    assert f"Location: /other?key={PLACEHOLDER}\r\n" in response


async def test_a_failure_gets_502_with_its_cause_and_no_key():
    async def echo(reader, writer):
        writer.write(await reader.readline() + b"\r\n")

    with socket.socket() as deaf:
        deaf.bind((OUTSIDE, 0))
        async with raw_server(echo) as port:
            causes = {
                route(f"http://{OUTSIDE}:{deaf.getsockname()[1]}"): "connection refused",
                route(f"http://{OUTSIDE}:{port}"): "no complete HTTP response",
                route(f"http://{OUTSIDE}:{port}", key=f"{KEY}\n"): "key is malformed",
                route("no-url"): "URL or its key is malformed",
            }
            for broken, cause in causes.items():
                async with switched(routes=[broken]) as inside:
                    request = f"GET {MESSAGES}?key={PLACEHOLDER}"
                    response = await inside.ask(request, f"X-Api-Key: {PLACEHOLDER}")
                assert response.startswith("HTTP/1.1 502") and cause in response
                assert "real" not in response


async def test_the_operators_proxy_is_used():
    heads = []

    async def corporate(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")

    async with raw_server(corporate) as port:
        environ = {"HTTPS_PROXY": f"http://alice:p%40ss@{OUTSIDE}:{port}"}
        async with switched(environ=environ, routes=[route("https://vendor.test")]) as inside:
            response = await inside.ask(f"GET {MESSAGES}", f"X-Api-Key: {PLACEHOLDER}")
    assert "own proxy answered 407" in response and "alice" not in response
    assert heads[0].startswith("CONNECT vendor.test:443 ")
    assert "Basic YWxpY2U6cEBzcw==" in heads[0] and KEY not in heads[0]


@pytest.mark.slow
async def test_the_vendors_certificate_must_be_trusted(tmp_path):
    server_tls, certificate = certified(tmp_path)
    outcomes = {"NODE_EXTRA_CA_CERTS": "hello", "UNRELATED": "its certificate is not trusted"}
    async with web_server(hello, tls=server_tls) as port:
        for variable, outcome in outcomes.items():
            tls = trusted_certificates({variable: certificate})
            async with switched(routes=[route(f"https://{OUTSIDE}:{port}")], tls=tls) as inside:
                assert outcome in await inside.ask(f"GET {MESSAGES}")
