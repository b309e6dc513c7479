import logging

import pytest
import structlog
from hypothesis import settings

from tests import programs, sampling
from tests.forge.gitea_rig import gitea_rig

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--sample", action="store_true", help="run each slow test on a sample of its backends"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("sample"):
        return
    omitted = sampling.left_out(item.nodeid for item in items if item.get_closest_marker("slow"))
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid in omitted])
    items[:] = [item for item in items if item.nodeid not in omitted]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    programs.current_test_is_slow = item.get_closest_marker("slow") is not None


@pytest.fixture(autouse=True)
def restore_logging():
    """A command that a test runs in this process sets the log's level, for later tests too."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()
    yield
    structlog.reset_defaults()
    logging.captureWarnings(False)
    root.handlers[:] = handlers
    root.setLevel(level)


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    """The `ForgeRig` of a real Gitea."""
    with gitea_rig(tmp_path_factory.mktemp("gitea")) as rig:
        yield rig
