"""A mention that was missed in the last of many channels, under Slack's rate limits."""

import time

from bench import report
from tests.standins import slack_rules

HISTORY = "conversations.history"
HOUR = 3600 * 10**6
ALLOWANCE = 5  # seconds above the bound, for the requests themselves and for the turn


def bound(channels):
    """Only a request for its history shows a channel's messages, and a minute has only so many."""
    _, per_minute = slack_rules.METHODS[HISTORY]
    return 60 * ((channels - 1) // per_minute)


async def _give_a_past(bot, channels, messages_each):
    """The daemon knows every channel, and left an hour ago. Returns the least recently active."""
    chat, left = bot.chat, time.time_ns() // 1000 - HOUR
    await bot.connect()
    await bot.until(lambda: bot.events("caught up"))
    await bot.stop()
    chat.channels |= {f"C0TEAM{n}": f"team-{n}" for n in range(channels - len(chat.channels))}
    bot.sql("DELETE FROM places WHERE channel != ''")
    for rank, channel in enumerate(chat.channels):
        for at in range(left - messages_each, left):
            chat.store(channel, {"user": chat.alice, "text": "Talk"}, at=at - HOUR)
        chat.unacked.clear()
        row = "INTO places (platform, channel, thread, cursor, active_at)"
        bot.sql(f"INSERT {row} VALUES ('slack', ?, '', ?, ?)", channel, left, left - rank)
    return channel


def _note_channels_read(chat):
    """Returns a list that gets each channel when its history is first given out."""
    channels, answer = [], chat.conversations_history

    async def noting(args):
        if args["channel"] not in channels:
            channels.append(args["channel"])
        return await answer(args)

    chat.conversations_history = noting
    return channels


async def measure(stage):
    channels, messages_each = stage.size(53, 8), stage.size(3000, 30)
    async with stage.threadhand("echo") as bot:
        last = await _give_a_past(bot, channels, messages_each)
        missed = await bot.question(channel=last)
        bot.chat.unacked.clear()  # Slack does not deliver it again
        bot.chat.limits = True
        read = _note_channels_read(bot.chat)
        await bot.connect()
        took = await bot.answers([missed]) - bot.chat.opened_at
    if read.index(last) != channels - 1:
        raise RuntimeError(f"The mention's channel was not the last to be read: {read}")
    least = bound(channels)
    yield report.Row(
        f"A missed mention in the last of {channels} channels, under Slack's limits",
        report.duration(took),
        f"the least that the limits allow: {least} s",
        f"{took - least:+.1f} s",
        f"at most +{ALLOWANCE} s",
        took <= least + ALLOWANCE,
    )
