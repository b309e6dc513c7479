import json
from dataclasses import replace

import pytest

from gateway.host.tools.server import TimeLimits
from gateway.host.tools.servers import TeamServers
from gateway.masking import Masker
from tests.host.scripted import make_settings
from tests.mcp_servers import write_config
from tests.standins.chat import until

QUICK = TimeLimits(patience=60, answer=60, first_pause=0.02, longest_pause=0.1)


class Team:
    """The servers of one host, and what they were sent."""

    def __init__(self, folder):
        self.folder = folder
        self.record = folder / "record.jsonl"
        self.servers = None

    def open(self, *, environ=None, time_limits=None, **entries):
        config = write_config(self.folder, **entries)
        self.settings = make_settings(self.folder, environ, mcp_config_file=config)
        masker = Masker(self.settings.secrets())
        self.servers = TeamServers(
            self.settings, masker, time_limits=replace(QUICK, **time_limits or {})
        )

    async def offer(self, **options):
        return await self.servers.tools_of(self.servers.names, **options)

    async def tools(self, **options):
        offer = await self.offer(**options)
        return {tool.full_name.removeprefix("mcp__"): tool for tool in offer.tools}

    async def call(self, tool, /, **arguments):
        return await (await self.tools())[tool].run(arguments)

    async def server(self):
        (server,) = await self.servers.survey()
        return server

    async def problem(self):
        server = await self.server()
        return await until(lambda: server.problem)

    def received(self, method):
        lines = self.record.read_text().split("\n")[:-1] if self.record.exists() else []
        return [each for each in map(json.loads, lines) if each.get("method") == method]


@pytest.fixture
async def team(tmp_path):
    team = Team(tmp_path)
    yield team
    if team.servers:
        await team.servers.close()
