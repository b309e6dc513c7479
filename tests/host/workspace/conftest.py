from functools import partial

import pytest

from gateway.clock import DAY_SECONDS


@pytest.fixture(autouse=True)
def without_background_pruning(monkeypatch):
    """On a slow machine, the runner's own would hold the locks that a test's `tidy` needs."""
    monkeypatch.setattr("gateway.runners.local._FIRST_TIDY_SECONDS", DAY_SECONDS)


@pytest.fixture
def host(host):
    """Without spares, which would fetch and make checkouts of their own in the background."""
    return partial(host, max_spares=0)
