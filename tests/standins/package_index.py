"""A server that offers one tiny package, `adder`, to pip, uv and npm."""

import io
import json
import tarfile
import zipfile

from aiohttp import web

# Inside a sandbox, 127.0.0.1 is its own loopback. This address goes to the proxy, as any host does.
HOST = "127.0.0.2"
WHEEL = "adder-1.0-py3-none-any.whl"


def wheel():
    files = {
        "adder.py": "def add(a, b):\n    return a + b\n",
        "adder-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: adder\nVersion: 1.0\n",
        "adder-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "adder-1.0.dist-info/RECORD": "",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarball():
    files = {
        "package/package.json": json.dumps({"name": "adder", "version": "1.0.0"}),
        "package/index.js": "module.exports = (a, b) => a + b\n",
    }
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


class PackageIndex:
    def __init__(self, host=HOST):
        self.host = host
        self.requests = []

    async def __aenter__(self):
        self._bodies = {f"/files/{WHEEL}": wheel(), "/files/adder-1.0.0.tgz": tarball()}
        app = web.Application()
        app.router.add_get("/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, 0).start()
        self.address = f"{self.host}:{self._runner.addresses[0][1]}"
        self.url = f"http://{self.address}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _answer(self, request):
        self.requests.append(request)
        if request.path == "/simple/adder/":
            link = f'<a href="/files/{WHEEL}">{WHEEL}</a>'
            return web.Response(text=link, content_type="text/html")
        if request.path == "/adder":
            download = {"tarball": f"{self.url}/files/adder-1.0.0.tgz"}
            versions = {"1.0.0": {"name": "adder", "version": "1.0.0", "dist": download}}
            return web.json_response(
                {"name": "adder", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
            )
        if request.path in self._bodies:
            return web.Response(body=self._bodies[request.path])
        raise web.HTTPNotFound
