"""Large files on their way out of the daemon, and into it."""

import asyncio
import random
import re
from pathlib import Path

from bench import report
from tests.standins.model import Reply

MIB = 2**20
FILES = 10


async def measure(stage):
    mib = stage.size(25, 1)
    content = random.Random(0).randbytes(mib * MIB)  # the slowest kind to search for secrets
    async with stage.threadhand() as bot:
        work = f"3 answers attach {FILES} files of {mib} MiB each"
        slowest_ack, database = await send_out(bot, content)
        yield report.within(f"{work}: slowest acknowledgement", slowest_ack, 1)
        yield under(f"{work}: peak memory", peak_memory(bot), 300)
        yield under(f"{work}: database and WAL at their largest", database, 20)
    async with stage.threadhand() as bot:
        await bring_in(bot, content)
        work = f"6 waiting turns bring {FILES} files of {mib} MiB each"
        yield under(f"{work}: peak memory", peak_memory(bot), 300)


async def send_out(bot, content):
    """Others keep asking meanwhile. Their slowest acknowledgement, and the database's peak."""
    (bot.workspace / "data").write_bytes(content)
    for number in range(FILES):
        (bot.workspace / f"{number}.bin").hardlink_to(bot.workspace / "data")
    answer = "\n".join(["Here.", *(f"ATTACH: {number}.bin" for number in range(FILES))])
    echo = bot.model.reply
    bot.model.reply = lambda request: (
        Reply(answer) if "send the files" in request.user_texts[-1] else echo(request)
    )
    await bot.connect(AGENT_ACCESS="read-only")  # so that no turn waits for the directory
    await bot.turn()

    for _ in range(3):
        await bot.chat.say("send the files")
    questions, database = [], 0

    def has_sent_all():
        nonlocal database
        size = sum(path.stat().st_size for path in bot.data.glob("threadhand.db*"))
        database = max(database, size)
        return len(uploads(bot)) == 3 * FILES

    async def keep_asking():
        while True:
            questions.append(await bot.question())
            await asyncio.sleep(0.25)

    asking = asyncio.create_task(keep_asking())
    try:
        await bot.until(has_sent_all, timeout=600)
    finally:
        asking.cancel()
    await bot.answers(questions)
    slowest_ack = max(bot.chat.acked[each.id] - each.asked_at for each in questions)
    if any(upload != content for upload in uploads(bot)):
        raise RuntimeError("A file changed on its way.")
    return slowest_ack, database


async def bring_in(bot, content):
    """The model answers nobody until all six turns have their files."""
    bot.model.reply = lambda request: "HOLD: files"
    await bot.connect(AGENT_ACCESS="read-only")
    files = [(f"{number}.bin", content, "") for number in range(FILES)]
    for _ in range(6):
        await bot.chat.say("look", files=files)
    await bot.until(lambda: len(bot.model.requests) == 6, timeout=600)
    bot.model.release("files")
    await bot.idle()
    if [path.stat().st_size for path in bot.data.rglob("*.bin")] != [len(content)] * 6 * FILES:
        raise RuntimeError(f"Some files did not arrive: {bot.chat.posts()}")


def uploads(bot):
    return [data for post in bot.chat.posts() for data in post.files.values()]


def peak_memory(bot):
    """The most that was ever resident, as Linux has recorded it."""
    status = Path(f"/proc/{bot.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def under(work, size, limit_mib):
    target = f"at most {limit_mib} MiB"
    return report.Row(work, report.memory(size), target=target, met=size <= limit_mib * MIB)
