"""The contenders, each with a stand-in Slack and model of its own, and how they take turns."""

import asyncio
import json
import re
import shlex
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from bench.bot import Bot, TimedSlack
from tests.standins.model import FakeModel, Reply

SETTLE = 0.03  # lets one contender finish its bookkeeping before the next is timed

# No peer has a setting for Slack's address. This is for those that use slack_sdk.
REDIRECT_SLACK = """\
import os
from slack_sdk.web.async_base_client import AsyncBaseClient
from slack_sdk.web.base_client import BaseClient

for client in (AsyncBaseClient, BaseClient):
    client.__init__.__defaults__ = tuple(
        os.environ["SLACK_API_URL"] if value == client.BASE_URL else value
        for value in client.__init__.__defaults__
    )
"""

# Both space their posts on purpose, which would be timed as slowness.
PREPARE_TAKOPI = """\
import os
from takopi_slack_plugin import client, outbox

for function in (client.SlackClient.__init__, client.open_socket_url):
    function.__kwdefaults__["base_url"] = os.environ["SLACK_API_URL"]
outbox.DEFAULT_CHANNEL_INTERVAL = 0
"""
PREPARE_CHICANE = """\
from chicane.slack_queue import SlackMessageQueue
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

SlackMessageQueue.__init__.__defaults__ = (0,)
# Without the copy of Claude Code that its SDK bundles, it runs the same one as the others.
SubprocessCLITransport._find_bundled_cli = lambda self: None
"""

TAKOPI_SETTINGS = """\
transport = "slack"
default_engine = "claude"

[transports.slack]
bot_token = "{bot_token}"
app_token = "{app_token}"
channel_id = "{channel}"

[claude]
dangerously_skip_permissions = true
use_api_billing = true
"""


class Model(FakeModel):
    """Answers the latest `PING-n` with `ECHO-n`, streamed over `seconds`."""

    def __init__(self):
        super().__init__(self._answer)
        self.seconds = 0
        self.asked = 0
        self.first_asked_at = {}  # by the number of the question

    def _answer(self, request):
        self.requests.clear()
        self.asked += 1
        for text in reversed(request.user_texts):
            if numbers := re.findall(r"PING-(\d+)", text):
                self.first_asked_at.setdefault(int(numbers[-1]), time.monotonic())
                answer = f"ECHO-{numbers[-1]}"
                if not self.seconds:
                    return Reply(answer)
                return Reply([answer, *"." * (self.seconds - 1)], delay=1)
        return Reply("No question.")


@dataclass(frozen=True)
class Stage:
    """Each contender is a context manager that gives a `Bot`, not yet started."""

    root: Path
    quick: bool
    nanobot_command: str | None = None
    takopi_command: str | None = None
    chicane_command: str | None = None

    def size(self, full, quick):
        return quick if self.quick else full

    def folder(self, name):
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.root))

    @asynccontextmanager
    async def _bot(self, name, backend):
        async with TimedSlack() as chat, Model() as model:
            bot = Bot(self.folder(name), chat, model)
            try:
                yield bot if backend == "echo" else bot.use(backend)
            finally:
                await bot.close()
            if bot.doubled:
                raise RuntimeError(f"{name} answered twice: {bot.doubled[0]}")

    @asynccontextmanager
    async def threadhand(self, backend="openai", **env):
        async with self._bot(f"threadhand-{backend}", backend) as bot:
            bot.env |= {"SESSION_SCOPE": "thread", **env}
            yield bot

    @asynccontextmanager
    async def floor(self):
        async with self._bot("floor", "openai") as bot:
            bot.command = [sys.executable, "-P", str(Path(__file__).with_name("floor.py"))]
            yield bot

    @asynccontextmanager
    async def nanobot(self):
        async with self._bot("nanobot", "openai") as bot:
            bot.command, bot.subcommand = shlex.split(self.nanobot_command), "gateway"
            bot.chat.app_mentions = True
            bot.preload(REDIRECT_SLACK)
            slack = {
                "enabled": True,
                "botToken": bot.env["SLACK_BOT_TOKEN"],
                "appToken": bot.env["SLACK_APP_TOKEN"],
                "allowFrom": [bot.chat.alice],
            }
            config = {
                "agents": {"defaults": {"model": "fake", "provider": "custom"}},
                "providers": {"custom": {"apiKey": "dummy", "apiBase": f"{bot.model.url}/v1"}},
                "channels": {"slack": slack},
            }
            (bot.home / ".nanobot").mkdir()
            (bot.home / ".nanobot/config.json").write_text(json.dumps(config))
            yield bot

    @asynccontextmanager
    async def takopi(self):
        async with self._bot("takopi", "claude") as bot:
            # It works in the folder that it is started in.
            bot.command = ["env", "-C", str(bot.workspace), *shlex.split(self.takopi_command)]
            bot.subcommand = "claude"
            bot.chat.app_mentions = True
            bot.preload(PREPARE_TAKOPI)
            settings = TAKOPI_SETTINGS.format(
                bot_token=bot.env["SLACK_BOT_TOKEN"],
                app_token=bot.env["SLACK_APP_TOKEN"],
                channel=bot.chat.channel,
            )
            (bot.home / ".takopi").mkdir()
            (bot.home / ".takopi/takopi.toml").write_text(settings)
            look_for_answer = bot.chat.on_post
            bot.chat.on_post = lambda post: look_for_answer(_without_heading(post))
            yield bot

    @asynccontextmanager
    async def chicane(self):
        async with self._bot("chicane", "claude") as bot:
            bot.command, bot.subcommand = shlex.split(self.chicane_command), "run"
            bot.chat.app_mentions = True
            bot.preload(REDIRECT_SLACK + PREPARE_CHICANE)
            bot.env |= {
                "ALLOWED_USERS": bot.chat.alice,
                "CHANNEL_DIRS": f"{bot.chat.channels[bot.chat.channel]}={bot.workspace}",
                "CLAUDE_PERMISSION_MODE": "bypassPermissions",
                "RATE_LIMIT": "1000",
            }
            yield bot

    @asynccontextmanager
    async def with_peers(self, **ours):
        """These contenders by name, with the floor, and nanobot if we have its command."""
        peers = {"floor": self.floor()}
        if self.nanobot_command:
            peers["nanobot"] = self.nanobot()
        async with AsyncExitStack() as stack:
            yield {name: await stack.enter_async_context(c) for name, c in (ours | peers).items()}


def _without_heading(post):
    """takopi opens each answer with a paragraph such as `done · claude · 1s`."""
    return replace(post, text=post.text.partition("\n\n")[2])


async def interleave(contenders, rounds, warm_up=0):
    """Each one's figures. The order rotates, so that noise and position hit all alike."""
    names = list(contenders)
    figures = {name: [] for name in names}
    for number in range(warm_up + rounds):
        shift = number % len(names)
        for name in names[shift:] + names[:shift]:
            await asyncio.sleep(SETTLE)
            figures[name].append(await contenders[name]())
    return {name: values[warm_up:] for name, values in figures.items()}


async def medians(contenders, rounds, warm_up=0):
    figures = await interleave(contenders, rounds, warm_up)
    return {name: median(values) for name, values in figures.items()}
