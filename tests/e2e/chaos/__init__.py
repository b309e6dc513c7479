"""Real daemons, killed again and again while people write and everything else misbehaves.

The seed fixes what is said and which faults come; the scheduler still varies the timing.

    plan.py                what to do
    isolation.py           starts the run, with a small disk and a network of its own
    __main__.py            sets up the stand-ins and the daemons
    schedule.py            when which fault comes
    kills.py               when and how a daemon is killed
    aimed_kills.py         kills at each moment of an alert or a scheduled run
    tripwire.py            freezes the hub at such a moment
    team.py                what people write and press
    unattended.py          the alerts and the schedules
    agent.py               what the model answers
    platforms.py           a Slack and a Discord that go away, and poison messages and posts
    daemons.py             the hub and the workers
    disk.py                fills the disk
    verdict.py             what is in chat and what still runs, at the end
    unattended_verdict.py  the turns and headings of alerts and schedules
    tally.py               the counts
"""

from tests.e2e.chaos.isolation import run
from tests.e2e.chaos.plan import Plan

__all__ = ["Plan", "run"]
