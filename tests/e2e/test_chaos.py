"""Short chaos runs. The long one is `python -m bench.chaos`."""

import pytest

from tests.e2e import chaos
from tests.e2e.chaos.aimed_kills import AIMS, occasion
from tests.e2e.chaos.platforms import Outage, Poison

# The product takes a minute to give up on a poisoned post, and a busy machine slows every start.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

KILLS = {
    "kills between a post and its record",
    "kills in a tool call of Claude Code",
    "kills in a tool call of openai",
    "kills during a start",
    "kills of a whole tree",
    "kills that left agents behind",
}
OTHER_FAULTS = {
    "kills while a turn is parked",
    "short faults of a platform",
    "odd messages sent live",
    "odd messages read in history",
    *(outage.value for outage in Outage),
    *(poison.value for poison in Poison),
}
DISK_FAULTS = {"full disks", "kills on a full disk"}
DOWNTIMES = {"alerts while the hub was down", "one-off schedules due while the hub was down"}
WORK = {"turns on Claude Code with a tool call", "cards allowed", "probes of the healthy platform"}


def assert_survived(tally, kinds):
    assert not tally.failures, str(tally)
    assert not kinds - {kind for kind, times in tally.happened.items() if times}, str(tally)


async def test_every_kind_of_fault_leaves_each_message_one_answer_in_order(tmp_path):
    tally = await chaos.run(tmp_path, chaos.Plan(seed=1, messages=80, kills=12))
    disk_faults = DISK_FAULTS if tally.is_isolated else set()
    assert_survived(tally, KILLS | OTHER_FAULTS | disk_faults | WORK)
    assert tally.messages >= 80 and tally.kills >= 12


async def test_a_hub_and_two_workers_are_killed_in_every_way(tmp_path):
    plan = chaos.Plan(seed=2, messages=20, kills=5, workers=True, quick=True)
    assert_survived(await chaos.run(tmp_path, plan), KILLS)


async def test_alerts_and_schedules_fire_once_through_a_kill_at_each_moment(tmp_path):
    plan = chaos.Plan(seed=3, messages=2, kills=1, aimed_kills=10, quick=True)
    moments = {occasion(source, moment) for source, moment in AIMS}
    assert_survived(await chaos.run(tmp_path, plan), moments | DOWNTIMES)


async def test_the_run_notices_when_nothing_looks_before_resending(tmp_path):
    plan = chaos.Plan(seed=1, messages=5, kills=1, look=False, quick=True)
    tally = await chaos.run(tmp_path, plan)
    assert "doubled" in tally.failures, str(tally)
