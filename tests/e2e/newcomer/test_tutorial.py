"""The tutorial works as it is written."""

import sys
from pathlib import Path

import pytest

from tests.e2e.newcomer.reader import Reader

pytestmark = pytest.mark.slow


async def test_the_tutorial_leads_to_a_merged_pull_request(tmp_path, chat, github, model):
    """To be quick, it borrows this installation, and hears of the merge without a minute's wait."""
    home = tmp_path / "home"
    home.mkdir()

    def borrow_this_installation():
        venv = home / "threadhand/.venv"
        venv.mkdir()
        (venv / "bin").symlink_to(Path(sys.executable).parent)
        (venv / ".run").touch()  # tells `make run` that it is installed

    reader = Reader(home, chat, github, model)
    reader.env["PR_POLL_SECONDS"] = "0.3"
    await reader.follow(after_cloning=borrow_this_installation)
    assert "Traceback" not in "".join(reader.screens)
