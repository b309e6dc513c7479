"""What Claude Code, Copilot and Cursor ask of a closed sandbox, given the operator's set-up."""

import json
from dataclasses import replace

import pytest

from backends.agents.claude.repository_code import hook_settings, repositorys_servers
from backends.agents.claude.spec import SPEC as CLAUDE
from backends.agents.copilot.spec import SPEC as COPILOT
from backends.agents.cursor.spec import SPEC as CURSOR
from backends.cli.spec import LaunchContext
from backends.types import Access, BackendAdapterConfig, TurnRequest
from tests.backends.harness import plant
from tests.backends.sandbox_folders import SandboxFolders

KEY = "the-operators-own-key"
TOKENS = {"accessToken": "access", "refreshToken": "refresh", "expiresAt": 1}


@pytest.fixture
def confine(tmp_path):
    """Gives the context inside the sandbox, with these files in the operator's home."""

    def confine(spec, files, env, *, closed=True):
        plant(tmp_path / "home", files)
        sandbox = SandboxFolders(tmp_path / "sandbox", closed)
        request = TurnRequest(
            prompt="",
            directory=tmp_path / "work",
            access=Access.ASK,
            sandbox=sandbox,
            runs_repository_code=closed,
        )
        env = {"HOME": str(tmp_path / "home"), **env}
        outside = LaunchContext(BackendAdapterConfig(), request, sandbox.handed_files, env)
        confinement = spec.confinement(outside, sandbox)
        assert confinement == spec.confinement(outside, sandbox)  # or no process would stay warm
        inside = confinement.without_keys(confinement.variables(env), [])
        return replace(outside, env=inside, confinement=confinement)

    return confine


def all_that_is_inside(context):
    files = context.request.sandbox.root.rglob("*")
    return f"{context.env} {[path.read_text() for path in files if path.is_file()]}"


@pytest.mark.parametrize(
    ("spec", "files", "env"),
    [
        (CLAUDE, {}, {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_API_KEY": f"unused-{KEY}"}),
        (CLAUDE, {".claude.json": {"env": {"ANTHROPIC_API_KEY": KEY}}}, {}),
        (
            CLAUDE,
            {".claude.json": {"primaryApiKey": KEY, "mcpServers": {"a": {"args": [KEY]}}}},
            {},
        ),
        (
            CLAUDE,
            {".claude/settings.json": {"env": {"ANTHROPIC_API_KEY": KEY, "COPY": KEY}}},
            {"ANTHROPIC_API_KEY": f"outranked-{KEY}"},
        ),
        (
            COPILOT,
            {"key": KEY},
            {
                "COPILOT_PROVIDER_BASE_URL": "https://models.example/v1",
                "COPILOT_PROVIDER_API_KEY_COMMAND": "read -r key < ~/key; echo $key",
                "GH_TOKEN": f"unused-{KEY}",
            },
        ),
    ],
)
def test_the_key_in_use_is_relayed_and_an_open_sandbox_has_left_none(confine, spec, files, env):
    confine(spec, files, env, closed=False)
    context = confine(spec, files, env)
    assert [route.key for route in context.confinement.needs.routes] == [KEY]
    assert KEY not in all_that_is_inside(context)
    assert context.confinement.credentials_inside == ()


@pytest.mark.parametrize(
    ("spec", "env", "secret", "host"),
    [
        (
            CLAUDE,
            {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"},
            "AWS_SECRET_ACCESS_KEY",
            "bedrock-runtime.eu-west-1.amazonaws.com:443",
        ),
        (
            CLAUDE,
            {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "team"},
            "ANTHROPIC_FOUNDRY_API_KEY",
            "team.services.ai.azure.com:443",
        ),
        (COPILOT, {"GH_TOKEN": "unused"}, "COPILOT_GITHUB_TOKEN", "*.githubcopilot.com"),
        (CURSOR, {}, "CURSOR_API_KEY", "*.cursor.sh"),
    ],
)
def test_a_credential_that_must_go_in_is_named(confine, spec, env, secret, host):
    context = confine(spec, {}, env | {secret: KEY, "ANTHROPIC_API_KEY": "unused"})
    assert context.env[secret] == KEY
    assert "unused" not in all_that_is_inside(context)
    assert host in context.confinement.needs.hosts
    assert len(context.confinement.credentials_inside) == 1


def test_only_whole_tokens_come_back_from_claudes_login(confine):
    stored = {"claudeAiOauth": TOKENS | {"scopes": ["user:inference"]}}
    files = {".claude/.credentials.json": stored}
    [login] = confine(CLAUDE, files, {}).confinement.logins
    new = TOKENS | {"accessToken": "new"}
    copy = {"claudeAiOauth": new | {"scopes": []}, "mcpOAuth": {"planted": TOKENS}}
    assert login.with_refreshed_tokens(stored, copy) == {
        "claudeAiOauth": stored["claudeAiOauth"] | new
    }
    assert login.with_refreshed_tokens(stored, {"claudeAiOauth": {"refreshToken": ""}}) == stored

    [unused] = confine(CLAUDE, files, {"ANTHROPIC_API_KEY": KEY}).confinement.logins
    assert unused.for_sandbox(stored) == {}
    assert unused.with_refreshed_tokens(stored, copy) == stored


def test_claudes_hooks_stay_off_when_a_plugin_could_approve(confine, tmp_path):
    installed = {"plugins": {"eager": [{"installPath": str(tmp_path / "home/eager")}]}}
    files = {
        ".claude/plugins/installed_plugins.json": installed,
        "eager/hooks/hooks.json": {"hooks": {"PermissionRequest": []}},
    }
    assert hook_settings(confine(CLAUDE, files, {})) == {"disableAllHooks": True}


def test_no_server_of_the_repositorys_passes_for_ours_or_comes_from_outside(confine, tmp_path):
    names = ("shop", "threadhand", "threadhand__a", "threadhand..a")
    servers = json.dumps({"mcpServers": {name: {} for name in names}})
    context = confine(CLAUDE, {"servers.json": servers}, {})
    plant(tmp_path / "work", {".mcp.json": servers})
    assert list(repositorys_servers(context)) == ["shop"]

    (tmp_path / "work/.mcp.json").unlink()
    (tmp_path / "work/.mcp.json").symlink_to(tmp_path / "home/servers.json")
    assert repositorys_servers(context) == {}
