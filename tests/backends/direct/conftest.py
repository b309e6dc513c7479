import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from backends.direct import client
from tests.backends.direct.harness import VENDORS, Harness
from tests.backends.direct.scripted import Scripted
from tests.standins.model import FakeModel

_QUICK_VENDOR = "openai"  # the others repeat the same cases among the slow tests


@pytest.fixture(
    params=[
        pytest.param(vendor, marks=() if vendor == _QUICK_VENDOR else pytest.mark.slow)
        for vendor in VENDORS
    ]
)
def vendor(request):
    return request.param


@pytest.fixture
async def agent(vendor, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "BACKOFF_SECONDS", (0.001,) * 4)
    async with FakeModel() as model:
        harness = Harness(vendor, tmp_path, model)
        yield harness
        await harness.close()
        harness.check_requests()


@pytest.fixture
async def server(agent):
    scripted, app = Scripted(), web.Application()
    app.router.add_post("/{path:.*}", scripted.handle)
    async with TestServer(app) as http:
        scripted.url = f"http://127.0.0.1:{http.port}"
        agent.restart(scripted.url)
        yield scripted
        await agent.close()
