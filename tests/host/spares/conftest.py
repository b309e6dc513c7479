import pytest

from gateway.host.spares import keeper


@pytest.fixture(autouse=True)
def quick_keepers(monkeypatch):
    """Spares are made at once. They are looked at again only where a test asks for that."""
    monkeypatch.setattr(keeper, "START_SECONDS", 0)
    monkeypatch.setattr(keeper, "SETTLE_SECONDS", 600)
    monkeypatch.setattr(keeper, "_REST_FACTOR", 0)


@pytest.fixture
def frequent_looks(quick_keepers, monkeypatch):
    monkeypatch.setattr(keeper, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(keeper, "LOOK_SECONDS", 0.05)
