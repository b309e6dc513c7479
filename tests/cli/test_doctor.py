import asyncio
import os
import re
import sys

import pytest

from gateway.store.database import Database
from gateway.store.locks import sole_daemon
from tests.programs import TOOLS, agent_cli
from tests.standins.discord import FakeDiscord
from tests.standins.slack import FakeSlack
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow


def modified(folder):
    return {p: p.stat().st_mtime_ns for p in folder.iterdir() if not p.name.endswith("-shm")}


@pytest.fixture
def doctor(tmp_path):
    async def doctor(*options, **settings):
        """The exit code, and each check as `name | state | detail | fix`."""
        path = f"{TOOLS}/agents/node_modules/.bin:{os.environ['PATH']}"
        env = {"PATH": path, "HOME": str(tmp_path), "DATA_DIR": "data", "AGENT_BACKEND": "echo"}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", "from gateway.cli import main; main()", "doctor", *options),
            cwd=tmp_path,
            env=env | settings,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await process.communicate()
        assert errors == b""
        return process.returncode, re.sub(r"  +", " | ", output.decode())

    return doctor


async def test_a_sound_set_up_passes_beside_a_daemon_and_is_left_as_it_was(doctor, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    async with FakeSlack() as slack, FakeDiscord() as discord, Database(data / "threadhand.db"):
        config = f"channels: {{{slack.channel}: {{access: none}}, C404: {{}}}}"
        (tmp_path / "config.yaml").write_text(config)
        with sole_daemon(data):
            before = modified(data)
            settings = (
                slack.env | discord.env | {"ALLOWED_USERS": "*", "CONFIG_FILE": "config.yaml"}
            )
            code, table = await doctor(**settings)
            after = modified(data)
    assert (code, after) == (0, before), table
    for row in ("Database", "Slack scopes", "Discord intents", f"Channel {slack.channel}"):
        assert f"{row} | ok" in table
    assert "Channel C404 | warn | the bot is not in it" in table
    assert f"running as pid {os.getpid()}" in table


async def test_each_fault_has_its_own_row_and_fix(doctor, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/threadhand.db").write_text("not a database" * 100)
    async with FakeSlack() as slack:
        await slack.revoke()
        settings = {"AGENT_BACKEND": "claude", "PATH": "/nowhere", "SANDBOX": "bubblewrap"}
        code, table = await doctor(**slack.env | settings | {"ALLOWED_USERS": ""})
    assert code == 1 and slack.env["SLACK_BOT_TOKEN"] not in table
    for row in ("Serving", "Database", "Backend claude", "Sandbox", "Slack"):
        assert re.search(rf"^{row} \| fail \| .+ \| .+", table, re.MULTILINE), table


@pytest.mark.parametrize("service", [FakeSlack, FakeDiscord])
async def test_a_channel_is_tried_and_reported_without_secrets(doctor, service):
    async with service() as chat:
        code, report = await doctor("--channel", chat.channel, **chat.env, ALLOWED_USERS="*")
        assert code == 0 and chat.posts() == [], report
        assert re.search(r"threadhand \d.+, Python 3", report) and "Upload | ok" in report
        assert "Only a person can check" in report
        assert not any(value in report for name, value in chat.env.items() if "TOKEN" in name)

        chat.remove_channel(chat.channel)
        code, report = await doctor("--channel", chat.channel, **chat.env, ALLOWED_USERS="*")
    assert code == 1 and "1 of 1 checks failed" in report


async def test_bad_settings(doctor):
    code, table = await doctor(AGENT_ACCESS="ful", HEALTH_PORT="x")
    assert code == 1 and table.count("Settings | fail") == 2 and "Did you mean full?" in table


async def test_a_real_cli_its_login_and_each_channels_access(doctor, tmp_path):
    agent_cli("codex")
    (tmp_path / "config.yaml").write_text("channels: {C1: {access: none, workspace: .}}")
    code, table = await doctor(AGENT_BACKEND="codex", CONFIG_FILE="config.yaml")
    assert code == 1 and not (tmp_path / "data").exists()
    assert re.search(r"Backend codex \| ok \| .*codex.* \d+\.\d+", table)
    assert "Login codex | fail" in table and "Set SANDBOX=bubblewrap" in table
    assert re.findall(r"Channel C1 \| (\w+)", table) == ["fail"]
    assert "channels.C1.workspace | warn" in table


async def test_temporal_without_workers(doctor, tmp_path):
    async with TemporalServer(tmp_path) as server:
        code, table = await doctor(TEMPORAL_ADDRESS=server.address)
    assert code == 1 and "Workers | fail | no worker at" in table
