"""What each CLI asks of a closed sandbox, given the operator's set-up."""

import json

import pytest

from backends.agents.claude.repository_code import hook_settings, repositorys_servers
from backends.agents.claude.spec import SPEC as CLAUDE
from backends.agents.codex.spec import SPEC as CODEX
from backends.agents.copilot.hooks import refuse_hooks
from backends.agents.copilot.spec import SPEC as COPILOT
from backends.agents.cursor.spec import SPEC as CURSOR
from backends.agents.gemini.spec import SPEC as GEMINI
from backends.agents.opencode.spec import SPEC as OPENCODE
from backends.cli.confined.planning import plan_confinement
from backends.cli.program import Program
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.types import Access, BackendAdapterConfig, Capabilities, TurnRequest
from tests.backends.harness import plant
from tests.backends.sandbox_folders import SandboxFolders

KEY = "the-operators-own-key"
TOKENS = {"accessToken": "access", "refreshToken": "refresh", "expiresAt": 1}
OPENCODE_LOGINS = ".local/share/opencode/auth.json"
SUBSCRIPTION = {"type": "oauth", "access": "a1", "refresh": "r1", "expires": 1, "accountId": "ours"}
OWN_PROVIDER = """
model_provider = "own"
[model_providers.own]
name = "own"
base_url = "https://models.example/v1"
"""
WITH_ITS_KEY = f'{OWN_PROVIDER}experimental_bearer_token = "{KEY}"\n'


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
        inside, again = [plan_confinement(spec, outside, sandbox) for _ in range(2)]
        assert inside.confinement == again.confinement  # or no process would stay warm
        return inside

    return confine


def all_that_is_inside(context):
    sandbox, needs = context.request.sandbox, context.confinement.needs
    originals = [path for path in needs.readable if path not in needs.substitutes]
    shown = [sandbox.handed_files, *originals, *needs.substitutes.values()]
    paths = [path for top in shown for path in (top, *top.rglob("*"))]
    for state in needs.state:
        own = sandbox.own_folder(state)
        paths += [path for path in own.rglob("*") if state / path.name not in needs.substitutes]
    return f"{context.env} {[path.read_text() for path in paths if path.is_file()]}"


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
        (CODEX, {".codex/config.toml": WITH_ITS_KEY}, {}),
        (CODEX, {".codex/config.toml": f'{WITH_ITS_KEY}[mcp_servers.a]\nargs = ["{KEY}"]'}, {}),
        (
            CODEX,
            {
                ".codex/config.toml": OWN_PROVIDER + 'env_key = "OWN_KEY"',
                ".codex/auth.json": {"tokens": {"access_token": f"unused-{KEY}"}},
            },
            {"OWN_KEY": KEY},
        ),
        (
            GEMINI,
            {".gemini/settings.json": {"mcpServers": {"a": {"args": [KEY]}}}},
            {"GEMINI_API_KEY": KEY},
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


@pytest.mark.parametrize(
    ("spec", "files", "env", "url"),
    [
        (CODEX, {}, {"CODEX_API_KEY": KEY}, "https://api.openai.com/v1"),
        (
            GEMINI,
            {".env": f"GEMINI_API_KEY={KEY}"},
            {},
            "https://generativelanguage.googleapis.com",
        ),
        (
            GEMINI,
            {},
            {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY},
            "https://aiplatform.googleapis.com",
        ),
        (
            OPENCODE,
            {},
            {
                "OPENCODE_API_KEY": KEY,
                "OPENCODE_CONFIG_CONTENT": '{"disabled_providers": ["opencode-go"]}',
            },
            "https://opencode.ai/inference",
        ),
        (
            OPENCODE,
            {
                OPENCODE_LOGINS: {"small": {"type": "api", "key": KEY}},
                ".cache/opencode/models.json": {"small": {"api": "https://small.example/v1"}},
            },
            {},
            "https://small.example/v1",
        ),
    ],
)
def test_a_key_for_a_vendors_own_server_stays_outside(confine, spec, files, env, url):
    context = confine(spec, files, env)
    confinement, inside = context.confinement, all_that_is_inside(context)
    assert [(route.url, route.key) for route in confinement.needs.routes] == [(url, KEY)]
    assert KEY not in inside
    assert (confinement.needs.hosts, confinement.credentials_inside) == ((), ())


def test_opencode_names_what_must_be_inside_and_takes_back_only_tokens(confine):
    logins = {
        "openai": SUBSCRIPTION,
        "unheard-of": {"type": "api", "key": "needed-inside"},
        "groq": {"type": "api", "key": KEY},
    }
    context = confine(OPENCODE, {OPENCODE_LOGINS: logins}, {})
    confinement, inside = context.confinement, all_that_is_inside(context)
    assert confinement.credentials_inside == ("the login for openai", "the key for unheard-of")
    assert "needed-inside" in inside
    assert KEY not in inside
    assert "auth.openai.com" in confinement.needs.hosts

    refreshed = {"access": "a2", "refresh": "r2", "expires": 2}
    copy = {
        "openai": SUBSCRIPTION | refreshed | {"accountId": "theirs"},
        "unheard-of": {"type": "api", "key": "swapped"},
        "https://planted.example": {"type": "wellknown"},
    }
    taken = confinement.logins[0].with_refreshed_tokens(logins, copy)
    assert taken == logins | {"openai": SUBSCRIPTION | refreshed}


@pytest.mark.parametrize("login", ["oauth-personal", "gemini-api-key"])
def test_geminis_account_is_inside_only_if_it_is_used(confine, login):
    files = {
        ".gemini/settings.json": {"security": {"auth": {"selectedType": login}}},
        ".gemini/oauth_creds.json": {"refresh_token": "the-accounts-token"},
    }
    context = confine(GEMINI, files, {"GEMINI_API_KEY": KEY})
    confinement, inside = context.confinement, all_that_is_inside(context)
    is_used = login == "oauth-personal"
    assert ("the-accounts-token" in inside) is is_used
    assert bool(confinement.credentials_inside) is is_used
    assert KEY not in inside


@pytest.mark.parametrize(
    ("variable", "folder"), [("XDG_CONFIG_HOME", "chosen/gh"), ("GH_CONFIG_DIR", "chosen")]
)
def test_copilot_without_a_login_is_shown_the_folder_that_gh_reads(
    confine, tmp_path, variable, folder
):
    context = confine(COPILOT, {}, {variable: str(tmp_path / "chosen")}, closed=False)
    assert tmp_path / folder in context.confinement.needs.readable
    assert tmp_path / "home/.config/gh" not in context.confinement.needs.readable


def test_nothing_comes_back_to_a_login_that_opencode_was_not_shown(confine):
    logins = {"openai": SUBSCRIPTION}
    files = {
        OPENCODE_LOGINS: logins,
        ".config/opencode/opencode.json": {"disabled_providers": ["openai"]},
    }
    login, _ = confine(OPENCODE, files, {}).confinement.logins
    assert login.for_sandbox(logins) == {}
    assert login.with_refreshed_tokens(logins, {"openai": {"access": "planted"}}) == logins


@pytest.mark.parametrize("fault", ["large", "linked-file", "linked-folder"])
def test_a_hook_file_that_cannot_be_judged_is_refused_unread(confine, tmp_path, fault):
    context = confine(COPILOT, {"private/notes.json": {}}, {"GH_TOKEN": KEY})
    plant(tmp_path / "work", {".git/HEAD": "", ".github/README": ""})
    hooks = tmp_path / "work/.github/hooks"
    if fault == "large":
        plant(hooks, {"mine.json": " " * 2**20})
    elif fault == "linked-file":
        hooks.mkdir()
        (hooks / "mine.json").symlink_to(tmp_path / "home/private/notes.json")
    else:
        hooks.symlink_to(tmp_path / "home")
    with pytest.raises(CallError, match="deny rules would not hold") as refusal:
        refuse_hooks(context)
    assert "notes" not in str(refusal.value)


@pytest.mark.parametrize("closed", [None, False, True], ids=["no-sandbox", "open", "closed"])
async def test_the_repositorys_code_runs_only_in_a_closed_sandbox(tmp_path, closed):
    request = TurnRequest(
        prompt="",
        directory=tmp_path,
        access=Access.ASK,
        sandbox=None if closed is None else SandboxFolders(tmp_path / "sandbox", closed),
        runs_repository_code=True,
    )
    config = BackendAdapterConfig(env={"HOME": str(tmp_path)}, state_dir=tmp_path / "state")
    context = await Program(CODEX, config, Capabilities()).context(request)
    assert context.request.runs_repository_code is bool(closed)
