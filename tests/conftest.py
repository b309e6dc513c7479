import logging

import pytest
import structlog
from hypothesis import settings

from tests import programs
from tests.forge.gitea_rig import gitea_rig

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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
