import pytest

from tests.e2e.newcomer.shop import put_shop_on
from tests.forge.github_rig import github_rig


@pytest.fixture
def github(tmp_path):
    with github_rig(tmp_path / "github") as rig:
        put_shop_on(rig)
        yield rig
