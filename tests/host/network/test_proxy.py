import asyncio
import socket

import aiohttp
import pytest
from aiohttp import web
from structlog.testing import capture_logs

from gateway.host.network.admission import Refusal
from gateway.host.network.transport import dialer, switch
from tests.host.network.wires import (
    OUTSIDE,
    Doorman,
    certified,
    hello,
    raw_server,
    switched,
    web_server,
)
from tests.standins.chat import until

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """`known.test` resolves the first time, and no other name ever does."""
    names = []

    def addresses(name):
        names.append(name)
        if names != ["known.test"]:
            raise socket.gaierror
        return (OUTSIDE,)

    monkeypatch.setattr(dialer, "addresses_of", addresses)
    return names


class Resolving:
    async def admit(self, destination, resolve):
        self.addresses, again = await asyncio.gather(resolve(), resolve())
        assert again == self.addresses


def connect(target):
    return f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n"


async def shout(reader, writer):
    writer.write((await reader.read()).upper())


async def test_a_tunnel_goes_to_the_addresses_that_were_judged(looked_up):
    admission = Resolving()
    async with raw_server(shout) as port, switched(admission) as inside:
        reader, writer = await inside.send(connect(f"Known.Test.:{port}") + "early ")
        assert await reader.readuntil(b"\r\n\r\n") == ESTABLISHED
        writer.write(b"late")
        writer.write_eof()
        assert await reader.read() == b"EARLY LATE"
    assert (admission.addresses, looked_up) == ((OUTSIDE,), ["known.test"])


async def test_a_refused_name_is_never_looked_up(looked_up):
    doorman = Doorman()
    doorman.refused_ports = {80, 443}
    async with switched(doorman) as inside:
        for request in ("CONNECT secret.test:443", "GET http://secret.test/"):
            response = await inside.ask(request)
            assert response.startswith("HTTP/1.1 403")
            assert response.endswith("\r\n\r\nNobody allowed it.\n")
    assert looked_up == []


async def test_each_request_on_a_connection_is_admitted_and_names_its_own_host():
    async def show(request):
        return web.Response(text=f"{request.raw_path} {dict(request.headers)}.")

    doorman = Doorman()
    async with web_server(show) as port, switched(doorman) as inside:
        request = (
            f"GET http://{OUTSIDE}:{port}/a%2fb?c HTTP/1.1\r\nHost: other.test\r\n"
            "Proxy-Authorization: x\r\nConnection: hop\r\nHop: 1\r\nKept: 1\r\n\r\n"
        )
        reader, writer = await inside.send(request)
        headers = {"Host": f"{OUTSIDE}:{port}", "Kept": "1", "Connection": "close"}
        assert (await reader.readuntil(b"}.")).decode().endswith(f"/a%2fb?c {headers}.")
        doorman.refused_ports.add(port)
        writer.write(request.encode())
        assert (await reader.read()).startswith(b"HTTP/1.1 403")


async def test_bodies_pass_in_either_framing():
    async def length(request):
        return web.Response(text=str(len(await request.content.read())))

    async with (
        web_server(length) as port,
        switched(Doorman()) as inside,
        aiohttp.ClientSession(proxy=f"http://127.0.0.1:{inside.port}") as session,
    ):
        for options in ({}, {"chunked": True}, {"expect100": True}):
            response = await session.post(f"http://{OUTSIDE}:{port}", data=bytes(10**6), **options)
            assert await response.text() == "1000000"


async def test_a_server_may_answer_before_the_body_has_come():
    async with web_server(hello) as port, switched(Doorman()) as inside:
        with capture_logs() as logged:
            response = await inside.ask(f"POST http://{OUTSIDE}:{port}/", "Content-Length: 9")
    assert response.endswith("hello")
    assert logged == []


async def test_a_body_that_is_cut_short_does_not_pass_for_whole():
    async def cut_short(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")

    async with raw_server(cut_short) as port, switched(Doorman()) as inside:
        assert (await inside.ask(f"GET http://{OUTSIDE}:{port}/")).endswith("4\r\nhalf\r\n")


async def test_bad_requests_get_400_and_ask_nobody():
    doorman = Doorman()
    requests = ["nonsense\r\n\r\n", connect("0x7f.1:80"), connect("bücher.test:443")]
    requests += ["GET / HTTP/1.1\r\nHost: a\r\n\r\n", "GET http://a/ HTTP/1.1\r\nA: " + "a" * 2**17]
    async with switched(doorman) as inside:
        for request in requests:
            reader, _ = await inside.send(request)
            assert (await reader.read()).startswith(b"HTTP/1.1 400")
    assert doorman.asked == []


async def test_a_server_that_cannot_be_reached_gets_502_and_the_cause():
    async def babble(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"nonsense\r\n\r\n")

    with socket.socket() as deaf:
        deaf.bind((OUTSIDE, 0))
        async with raw_server(babble) as port, switched(Resolving()) as inside:
            causes = {
                "CONNECT unknown.test:443": "unknown.test:443: its name does not resolve",
                f"CONNECT {OUTSIDE}:{deaf.getsockname()[1]}": "connection refused",
                f"GET http://{OUTSIDE}:{port}/": "no valid HTTP response",
            }
            for request, cause in causes.items():
                response = await inside.ask(request)
                assert response.startswith("HTTP/1.1 502") and cause in response


async def test_a_hang_up_ends_the_wait_for_a_person_and_makes_room():
    events = []

    class Undecided:
        async def admit(self, destination, resolve):
            events.append(destination.host)
            if destination.host == "second.test":
                return Refusal("No.")
            try:
                await asyncio.Event().wait()
            finally:
                events.append("cancelled")

    async with switched(Undecided(), connections=1) as inside:
        _, first = await inside.send(connect("first.test:443"))
        await until(lambda: events)
        second, _ = await inside.send(connect("second.test:443"))
        async with switched(Doorman()) as other:  # time for the second to get in, if it could
            await other.ask("GET /")
        first.close()
        await second.read()
    assert events == ["first.test", "cancelled", "second.test"]


async def test_a_head_that_never_ends_is_dropped(monkeypatch):
    monkeypatch.setattr(switch, "HEAD_SECONDS", 0)
    async with switched() as inside:
        reader, _ = await inside.send("")
        assert await reader.read() == b""


async def test_a_reader_that_stalls_holds_the_server_back():
    sent = asyncio.Future()

    async def flood(reader, writer):
        megabytes = 0
        while megabytes < 200 and writer.transport.get_write_buffer_size() < 2**22:
            writer.write(bytes(2**20))
            megabytes += 1
            for _ in range(100):  # the proxy needs fewer steps to carry a megabyte
                await asyncio.sleep(0)
        sent.set_result(megabytes)
        writer.transport.abort()

    async with raw_server(flood) as port, switched(Doorman()) as inside:
        await inside.send(connect(f"{OUTSIDE}:{port}"))
        assert await sent < 200


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=pytest.mark.slow)])
async def test_the_operators_proxy_gets_the_name_and_its_password(scheme, tmp_path):
    heads = []

    async def corporate(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        status = b"407 Who" if "locked" in heads[-1] else b"200 OK"
        writer.write(b"HTTP/1.0 " + status + b"\r\n\r\ngreeting")

    server_tls, certificate = certified(tmp_path) if scheme == "https" else (None, None)
    tls = certificate and dialer.trusted_certificates({"SSL_CERT_FILE": certificate})
    admission = Resolving()
    async with raw_server(corporate, tls=server_tls) as port:
        environ = {"ALL_PROXY": f"{scheme}://alice:p%40ss@{OUTSIDE}:{port}"}
        async with switched(admission, environ=environ, tls=tls) as inside:
            assert (await inside.ask("CONNECT far.test:443")).endswith("\r\n\r\ngreeting")
            assert "greeting" in await inside.ask("GET http://far.test/a")
            for request in ("CONNECT locked.test:443", "GET http://locked.test/"):
                assert "own proxy answered 407" in await inside.ask(request)
    assert admission.addresses == ()
    assert [head.split()[1] for head in heads[:2]] == ["far.test:443", "http://far.test/a"]
    assert all("Proxy-Authorization: Basic YWxpY2U6cEBzcw==" in head for head in heads)


@pytest.mark.slow
async def test_tls_passes_through_a_tunnel_unopened(tmp_path):
    server_tls, certificate = certified(tmp_path)
    tls = dialer.trusted_certificates({"SSL_CERT_FILE": certificate})
    async with (
        web_server(hello, tls=server_tls) as port,
        switched(Doorman()) as inside,
        aiohttp.ClientSession(proxy=f"http://127.0.0.1:{inside.port}") as session,
    ):
        response = await session.get(f"https://{OUTSIDE}:{port}", ssl=tls)
        assert await response.text() == "hello"
