import tempfile
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.cli.running_totals import RunningTotals, difference
from backends.types import Usage


def usage(requests):
    return Usage(prompt_tokens=100 * requests, completion_tokens=requests, cost_usd=requests / 4)


@given(st.lists(st.integers(1, 50)))
def test_running_totals_become_shares_across_restarts(calls):
    with tempfile.TemporaryDirectory() as folder:
        shares = [
            RunningTotals(Path(folder)).share("../id", usage(total)) for total in accumulate(calls)
        ]
    assert shares == [usage(requests) for requests in calls]


@pytest.mark.parametrize("total", [1, 4, 5])
def test_a_total_that_lost_ground_still_gives_the_calls_cost(total):
    assert difference(usage(total), usage(5), usage(1)) == usage(1)


def test_a_failed_call_does_not_reset_the_total(tmp_path):
    totals = RunningTotals(tmp_path)
    assert [totals.share("id", usage(n)) for n in (2, 0, 3)] == [usage(2), usage(0), usage(1)]
