from tests.backends.rigs import Rig, claude


def configure(home, model_url):
    return claude.configure(home, model_url) | {"ACP_COMMAND": "claude-agent-acp"}


RIG = Rig(
    configure=configure,
    dialect="anthropic",
    program="claude-agent-acp",
    modes=("live",),
    options={"acp_command": "claude-agent-acp"},
    delegate=claude.delegate,
)
