import pytest

from gateway.clock import DAY_SECONDS


@pytest.fixture(autouse=True)
def without_background_pruning(monkeypatch):
    """On a slow machine, the runner's own would hold the locks that a test's `tidy` needs."""
    monkeypatch.setattr("gateway.runners.local._FIRST_TIDY_SECONDS", DAY_SECONDS)
