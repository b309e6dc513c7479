"""The token that the host pushes with reaches Copilot only if that may be its login."""

import pytest

from backends.agents.copilot.spec import SPEC
from backends.cli.program import inherited_environment
from backends.types import BackendAdapterConfig


@pytest.mark.parametrize("own", ["COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL", "UNRELATED"])
def test_a_login_of_its_own_keeps_the_forges_token_away(own):
    config = BackendAdapterConfig(env={own: "dummy", "GH_TOKEN": "dummy"})
    assert ("GH_TOKEN" in inherited_environment(SPEC, config)) == (own == "UNRELATED")
