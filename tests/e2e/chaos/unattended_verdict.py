"""Whether each alert and each due time had one turn, and each scheduled run one heading."""

import math
import re
from collections import Counter

from gateway.clock import SECOND
from tests.e2e.chaos.team import Request
from tests.e2e.chaos.unattended import RECURRING

_HEADING = re.compile(r"Scheduled:.*request(\d+)")
_MINUTE = 60


def judge_starts(tally, hub, unattended):
    """Returns the alerts and the headings, each as a request that wants one answer below it."""
    _judge_alerts(tally, hub, unattended.alerts)
    requests = [*unattended.alerts]
    for chat, task in unattended.recurring.items():
        headings = _headings_in(chat)
        requests += _judge_recurring(tally, hub, unattended, chat, headings.get(task.number, []))
        for one_off in unattended.one_offs:
            if one_off.chat is chat:
                own = headings.get(one_off.task.number, [])
                requests += _judge_one_off(tally, hub, one_off, own)
    return requests


def _headings_in(chat):
    """By the number of their task."""
    headings = {}
    for post in chat.posts():
        if match := _HEADING.search(post.text):
            headings.setdefault(int(match[1]), []).append(post)
    return headings


def _expect_one(tally, count, what):
    if count != 1:
        tally.fail("doubled" if count else "lost", f"{count} {what}")


def _judge_alerts(tally, hub, alerts):
    turns = Counter(hub.sql("SELECT platform, thread FROM turns WHERE origin = 'alert'"))
    for alert in alerts:
        count = turns.pop((alert.chat.name, alert.message.id), 0)
        _expect_one(tally, count, f"turns for the alert {alert.task.text} on {alert.chat.name}")
    for place in turns:
        tally.fail("doubled", f"a turn in {place}, which is no alert's thread")
    tally.note("alerts", len(alerts))


def _runs_of(hub, name):
    """When each was due and when it ended, in seconds."""
    query = "SELECT message_id, finished_at FROM turns WHERE message_id GLOB ?"
    return [
        (int(key.rpartition(":")[2]) // SECOND, finished_at / SECOND or math.inf)
        for key, finished_at in hub.sql(query, f"schedule:{name}:*")
    ]


def _judge_one_off(tally, hub, one_off, headings):
    which = f"the schedule {one_off.task.text} on {one_off.chat.name}"
    _expect_one(tally, len(_runs_of(hub, one_off.id)), f"turns for {which}")
    _expect_one(tally, len(headings), f"headings for {which}")
    tally.note("one-off schedules")
    return [Request(one_off.task, one_off.chat, heading) for heading in headings[-1:]]


def _judge_recurring(tally, hub, unattended, chat, headings):
    """A minute may pass without a run only if the last run was still at work, or none could start.

    A heading names its minute, so no two are the same.
    """
    task = unattended.recurring[chat]
    runs = _runs_of(hub, f"{RECURRING}-{task.text}")
    for due, count in Counter(due for due, _ in runs).items():
        _expect_one(tally, count, f"turns for the minute {due} on {chat.name}")
    for text, count in Counter(heading.text for heading in headings).items():
        _expect_one(tally, count, f"headings {text!r} on {chat.name}")
    if len(headings) != len(runs):
        kind = "doubled" if len(headings) > len(runs) else "lost"
        tally.fail(kind, f"{len(headings)} headings for {len(runs)} recurring runs on {chat.name}")
    tally.note("runs of a recurring schedule", len(runs))

    first = math.ceil(unattended.recurring_since / _MINUTE) * _MINUTE
    whole_minutes = range(first, int(unattended.recurring_until) - _MINUTE, _MINUTE)
    hindrances = [(start, end) for where, start, end in unattended.hindrances if where is chat]
    for minute in sorted(set(whole_minutes) - {due for due, _ in runs}):
        _, last_ended = max((run for run in runs if run[0] < minute), default=(0, 0))
        was_hindered = any(start < minute + _MINUTE and minute < end for start, end in hindrances)
        if last_ended >= minute or was_hindered:
            tally.note("minutes that a recurring schedule rightly skipped")
        else:
            tally.fail("lost", f"no run for the minute {minute} on {chat.name}")
    return [Request(task, chat, heading) for heading in headings]
