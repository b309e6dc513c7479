import pytest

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

    def make(name, mode="live"):
        made.append(Harness(name, mode, tmp_path, model))
        return made[-1]

    yield make
    for each in made:
        await each.close()
