import pytest

from tests.standins.package_index import PackageIndex


@pytest.fixture
async def index():
    async with PackageIndex() as server:
        yield server
