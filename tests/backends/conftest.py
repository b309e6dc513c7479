import sys
from pathlib import Path

import pytest

from tests.backends import rigs
from tests.backends.harness import Harness
from tests.standins.model import FakeModel


@pytest.fixture
async def model():
    async with FakeModel() as server:
        yield server


@pytest.fixture
async def harness(tmp_path, model):
    """Makes a `Harness` from a backend's name and a mode, and closes it afterwards."""
    made = []

    def make(name, mode="live", scripted=False):
        made.append(Harness(name, mode, tmp_path, model, scripted=scripted))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
def agent(request, harness):
    """The `Harness` of each case that `on` names."""
    name, mode = request.param
    test, quirks = request.node.originalname, rigs.rig(name).quirks
    if reason := quirks.get(test) or quirks.get(f"{test}:{mode}"):
        pytest.skip(reason)
    return harness(name, mode)


@pytest.fixture
async def unruly(tmp_path, model):
    """Makes a `Harness` whose agent is `unruly.py`, from a mode and more of the config."""
    script = tmp_path / "unruly"
    script.write_text(f"#!{sys.executable} -S\n{Path(__file__).with_name('unruly.py').read_text()}")
    script.chmod(0o755)
    made = []

    def make(mode="live", **options):
        made.append(Harness("claude", mode, tmp_path, model, scripted=True))
        made[-1].create(cli_path=str(script), **options)
        return made[-1]

    yield make
    for each in made:
        await each.close()
