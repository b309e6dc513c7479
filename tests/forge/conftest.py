import pytest

from tests.forge.github_rig import github_rig


@pytest.fixture
def github(tmp_path_factory):
    """The `ForgeRig` of a new stand-in for GitHub."""
    with github_rig(tmp_path_factory.mktemp("github")) as rig:
        yield rig
