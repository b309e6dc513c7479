"""The token that the host pushes with reaches Copilot only if that may be its login."""

import pytest

from backends.agents.copilot.spec import SPEC
from backends.cli.program import inherited_environment
from backends.registry import create_backend
from backends.types import BackendAdapterConfig


@pytest.mark.parametrize("own", ["COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL"])
def test_a_login_of_its_own_keeps_the_forges_tokens_away(own):
    config = BackendAdapterConfig(env={own: "dummy", "GH_TOKEN": "dummy", "GITHUB_TOKEN": "dummy"})
    assert set(inherited_environment(SPEC, config)) == {own}


@pytest.mark.parametrize("variable", ["GH_TOKEN", "GITHUB_TOKEN"])
async def test_the_forges_token_alone_counts_as_a_login(variable):
    config = BackendAdapterConfig(cli_path="/usr/bin/true", env={variable: "dummy"})
    assert variable in inherited_environment(SPEC, config)
    assert (await create_backend("copilot", config).inspect()).logged_in
