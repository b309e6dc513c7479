import pytest

from tests.e2e import chaos
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow


async def test_no_answer_is_lost_doubled_or_late_and_no_agent_is_left(tmp_path):
    tally = await chaos.run(tmp_path, seed=1, messages=100, kills=10)
    assert tally.failures == (0, 0, 0, 0), tally
    assert tally.messages >= 100 and tally.faults and tally.kills == 10


async def test_the_run_notices_when_nothing_looks_before_resending(tmp_path):
    tally = await chaos.run(tmp_path, seed=1, messages=60, kills=3, look=False)
    assert tally.doubled, tally


async def test_a_hub_and_two_workers_are_each_killed_in_turn(tmp_path):
    async with TemporalServer(tmp_path / "temporal") as server:
        tally = await chaos.run(tmp_path, seed=2, messages=30, kills=3, temporal=server.address)
    assert tally.failures == (0, 0, 0, 0), tally
