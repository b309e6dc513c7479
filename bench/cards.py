"""Many open cards on the real Claude Code, all allowed at once."""

import asyncio
from contextlib import suppress

import psutil

from bench.report import Row, memory
from tests.standins.script import follow

LIMIT = 8
SAMPLE_SECONDS = 0.02
MODEL_SECONDS = 0.5
COMMAND_SECONDS = 2


class Peaks:
    """An agent works while the model has its request, or while its command runs."""

    def __init__(self, bot):
        self.bot = bot
        self.at_model = 0
        self.working = 0
        self.processes = 0
        self.memory = 0

    async def reply(self, request):
        self.at_model += 1
        try:
            await asyncio.sleep(MODEL_SECONDS)
        finally:
            self.at_model -= 1
        return follow(request)

    async def keep_sampling(self):
        daemon = psutil.Process(self.bot.process.pid)
        while True:
            commands = len(list(self.bot.workspace.glob("running-*")))
            self.working = max(self.working, self.at_model + commands)
            agents = [child for child in daemon.children() if is_alive_agent(child)]
            if len(agents) > self.processes:
                self.processes = len(agents)
                self.memory = self.bot.memory()
            await asyncio.sleep(SAMPLE_SECONDS)


def is_alive_agent(process):
    with suppress(psutil.Error):
        return "stream-json" in process.cmdline()
    return False


def command(number):
    mark = f"running-{number}"
    return f"touch {mark}; sleep {COMMAND_SECONDS}; rm {mark}; echo x >> ran-{number}"


async def measure(stage):
    count = stage.size(50, 20)
    work = f"{count} open cards on Claude Code with a limit of {LIMIT}, then all allowed"
    settings = {"AGENT_ACCESS": "ask", "MAX_CONCURRENT_TURNS": str(LIMIT)}
    async with stage.threadhand("claude", **settings) as bot:
        peaks = Peaks(bot)
        bot.model.reply = peaks.reply
        await bot.connect()
        sampling = asyncio.create_task(peaks.keep_sampling())
        for number in range(count):
            await bot.chat.say(f"RUN: {command(number)}")
        await bot.until(lambda: len(bot.posts("May the agent")) == count, timeout=600)
        for card in bot.posts("May the agent"):
            await bot.chat.click(card, "Allow")
        await bot.until(lambda: len(bot.posts("DONE")) == count, timeout=600)
        sampling.cancel()

        ran = [(bot.workspace / f"ran-{number}").read_text() for number in range(count)]
        if ran != ["x\n"] * count or len(bot.posts("May the agent")) != count:
            raise RuntimeError("A command ran twice, or was asked for twice.")

    bound = 3 * LIMIT  # working, waiting, and MAX_WARM_AGENTS
    yield Row(
        f"{work}: most agents at work",
        str(peaks.working),
        target=f"at most {LIMIT}",
        met=peaks.working <= LIMIT,
    )
    yield Row(
        f"{work}: most agent processes",
        f"{peaks.processes} ({memory(peaks.memory)})",
        target=f"at most {bound}",
        met=peaks.processes <= bound,
    )
