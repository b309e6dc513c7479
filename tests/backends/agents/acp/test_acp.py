"""What the agent in `ACP_COMMAND` is started with."""

from backends.agents.acp import spec
from backends.cli.spec import LaunchContext
from backends.types import BackendAdapterConfig, TurnRequest
from tests.backends.harness import plant


def test_claudes_adapter_gets_claudes_variables(tmp_path):
    plant(tmp_path, {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}})
    env = dict.fromkeys(["API_TIMEOUT_MS", "AWS_PROFILE", "AZURE_CLIENT_ID"], "x")
    config = BackendAdapterConfig(acp_command="claude-agent-acp", env=env | {"HOME": str(tmp_path)})
    launch = spec.launch(
        LaunchContext(config, TurnRequest(prompt="hi", directory=tmp_path), tmp_path)
    )
    assert launch.env.keys() & env == {"API_TIMEOUT_MS", "AWS_PROFILE"}
