"""Which variables Claude Code is given."""

import pytest

from backends.agents.claude.spec import SPEC
from backends.cli.program import inherited_environment
from backends.types import BackendAdapterConfig
from tests.backends.harness import plant

SWITCH = "CLAUDE_CODE_USE_BEDROCK"


@pytest.mark.parametrize(
    ("in_variable", "in_settings", "is_on"),
    [("true", None, True), ("0", None, False), ("False", None, False), ("1", "0", False)],
)
def test_it_gets_a_clouds_credentials_only_while_that_is_switched_on(
    tmp_path, in_variable, in_settings, is_on
):
    if in_settings:
        plant(tmp_path, {".claude/settings.json": {"env": {SWITCH: in_settings}}})
    env = {"HOME": str(tmp_path), SWITCH: in_variable, "AWS_SECRET_ACCESS_KEY": "dummy"}
    inherited = inherited_environment(SPEC, BackendAdapterConfig(env=env))
    assert ("AWS_SECRET_ACCESS_KEY" in inherited) == is_on
