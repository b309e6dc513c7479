"""Anthropic's own hosts, for a CLI that cannot be given another address for them.

They are reached through a proxy on loopback, which leads every connection here.
"""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.host.network.wires import raw_server, web_server
from tests.programs import program

_HOSTS = ("api.anthropic.com", "platform.claude.com")


@dataclass
class AnthropicServers:
    model_url: str
    variables: dict = field(default_factory=dict)  # that lead here
    refreshes: int = 0  # so the only valid tokens are `access-N` and `refresh-N`, with this N

    async def handle(self, request):
        if request.path == "/v1/oauth/token":
            return self._refresh(await request.json())
        if request.path != "/v1/messages":
            return web.json_response({}, status=404)
        login = request.headers.get("Authorization", "")
        if login.startswith("Bearer access-") and login != f"Bearer access-{self.refreshes}":
            return web.json_response({"error": {"type": "authentication_error"}}, status=401)
        keys = {name: request.headers.get(name, "") for name in ("Authorization", "x-api-key")}
        url = self.model_url + request.path
        async with aiohttp.request("POST", url, json=await request.json(), headers=keys) as reply:
            return web.Response(body=await reply.read(), content_type=reply.content_type)

    def _refresh(self, body):
        if body["refresh_token"] != f"refresh-{self.refreshes}":
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.refreshes += 1
        tokens = {
            "access_token": f"access-{self.refreshes}",
            "refresh_token": f"refresh-{self.refreshes}",
        }
        return web.json_response(tokens | {"expires_in": 3600, "scope": body["scope"]})


@asynccontextmanager
async def anthropic_servers(folder, model_url):
    certificate, tls = _certificate(folder)
    servers = AnthropicServers(model_url)

    async def tunnel(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_pipe(reader, to_server), _pipe(from_server, writer))

    async with (
        web_server(servers.handle, "127.0.0.1", tls) as port,
        raw_server(tunnel, "127.0.0.1") as proxy_port,
    ):
        servers.variables = {
            "HTTPS_PROXY": f"http://127.0.0.1:{proxy_port}",
            "NODE_EXTRA_CA_CERTS": str(certificate),
            "ANTHROPIC_BASE_URL": None,
            "ANTHROPIC_API_KEY": None,
        }
        yield servers


async def _pipe(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)


def _certificate(folder):
    certificate, key = folder / "anthropic.pem", folder / "anthropic.key"
    names = ",".join(f"DNS:{host}" for host in _HOSTS)
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=stand-in", "-addext", f"subjectAltName={names}"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    return certificate, tls
