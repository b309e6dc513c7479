"""Vercel's `emulate`: a Slack Web API that shares none of our stand-in's beliefs."""

import json
import subprocess
from pathlib import Path

import pytest
from slack_sdk.web.async_client import AsyncWebClient

from gateway.chat.slack.api import SlackApi
from gateway.chat.slack.manifest import MANIFEST
from tests.programs import TOOLS, free_port, missing, program

LIBRARY = TOOLS / "slack-emulator/node_modules/emulate/dist/api.js"
BOT_TOKEN, APP_TOKEN, ALICE_TOKEN = "xoxb-emulated", "xapp-emulated", "xoxp-emulated"
BOT, BOT_ID = "U0BOT", "B0BOT"

# With `strict_scopes`, the bot can do only what the scopes of our manifest allow.
SEED = {
    "strict_scopes": True,
    "users": [{"name": "alice"}, {"name": "bob"}],
    "oauth_apps": [
        {
            "client_id": "1.1",
            "client_secret": "unused",
            "name": "threadhand",
            "redirect_uris": [],
            "bot_id": BOT_ID,
            "bot_user_id": BOT,
        }
    ],
    "tokens": [
        {"token": ALICE_TOKEN, "user": "alice"},
        {
            "token": BOT_TOKEN,
            "type": "bot",
            "user": BOT,
            "bot_id": BOT_ID,
            "scopes": MANIFEST["oauth_config"]["scopes"]["bot"],
        },
    ],
}


class SlackEmulator:
    """A workspace with alice, bob and the bot. `env` has the settings that point at it."""

    bot = BOT

    def __init__(self, url):
        self.api_url = f"{url}/api/"
        self._alice = AsyncWebClient(ALICE_TOKEN, self.api_url)
        self.env = {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_API_URL": self.api_url,
        }

    async def as_alice(self, method, **arguments):
        """The SDK's own methods put most arguments in the address, which the emulator ignores."""
        return (await self._alice.api_call(method, data=arguments)).data

    async def new_channel(self, name, *, is_private=False, with_bot=True):
        flag = json.dumps(is_private)
        made = await self.as_alice("conversations.create", name=name, is_private=flag)
        if with_bot:
            await self.as_alice("conversations.invite", channel=made["channel"]["id"], users=BOT)
        return made["channel"]["id"]

    async def id_of(self, name):
        listed = await self.as_alice("users.list")
        return next(user["id"] for user in listed["members"] if user["name"] == name)


@pytest.fixture
def slack_emulator(tmp_path_factory, monkeypatch):
    """It has no Socket Mode, so in this process a login leaves the app token unchecked."""

    async def no_socket(self):
        return ""

    monkeypatch.setattr(SlackApi, "socket_url", no_socket)
    home = tmp_path_factory.mktemp("slack-emulator")
    node = program("node")
    if not LIBRARY.exists():
        missing("The Slack emulator is not installed: `make tools` needs npm")
    script = Path(__file__).with_name("serve.mjs")
    with subprocess.Popen(
        [node, script, LIBRARY, str(free_port()), json.dumps(SEED)],
        env={"HOME": str(home)},
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        url = process.stdout.readline().strip()
        assert url, "the emulator did not start"
        yield SlackEmulator(url)
