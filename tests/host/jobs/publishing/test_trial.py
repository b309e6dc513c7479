import os

import pytest

from tests.host.jobs.publishing.trial import Trial

pytestmark = pytest.mark.slow

# After a change to how commits are taken in, try many more with PUBLISH_TRIALS=100.
SEEDS = range(3, 3 + int(os.environ.get("PUBLISH_TRIALS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_order_of_changes_loses_anyones_work(team, seed):
    await Trial(team, seed).run(rounds=3)
