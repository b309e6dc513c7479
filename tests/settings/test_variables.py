from pathlib import Path

import pytest

from backends.types import Access
from gateway.settings import Settings, SettingsError, load_settings

CHAT = {"DISCORD_BOT_TOKEN": "discord-token-1", "ALLOWED_USERS": "1"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text=None, serving=False, **environ):
    if text is not None:
        Path(".env").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(environ=environ, serving=serving)


def problems(text=None, **environ):
    with pytest.raises(SettingsError) as caught:
        load(text, **environ)
    return caught.value.problems


def test_defaults(tmp_path):
    settings = load(HOME=str(tmp_path))
    assert (settings.agent_backend, settings.backend_was_set) == ("claude", False)
    assert (settings.agent_access, settings.backend_mode) == (Access.ASK, "live")
    assert settings.database == tmp_path / ".local/state/threadhand/threadhand.db"
    assert (settings.env_file, settings.warnings, settings.allowed_users) == (None, (), ())


def test_building_settings_reads_no_variable(monkeypatch):
    monkeypatch.setenv("AGENT_ACCESS", "full")
    assert Settings().agent_access is Access.ASK


def test_numbers():
    assert load(BACKEND_MAX_TURNS="").backend_max_turns == 100
    assert load(BACKEND_MAX_TURNS=" 42 ").backend_max_turns == 42
    assert load(BUDGET_DAILY_USD="$2.50").budget_daily_usd == 2.5


@pytest.mark.parametrize("name", ["QUERY_TIMEOUT_MS", "HEALTH_PORT", "BUDGET_DAILY_USD"])
@pytest.mark.parametrize("value", ["abc", "-1", "nan", "1,5"])
def test_a_bad_number_names_its_variable(name, value):
    (problem,) = problems(**{name: value})
    assert problem.startswith(f"{name}: ") and value in problem


def test_lists_and_choices():
    settings = load(
        ALLOWED_USERS=" U1, U2 ,,U1",
        ALLOWED_GLOBS="./src/*.{js,ts}, my docs/**",
        ALLOWED_TOOLS="read,WEBFETCH",
        DENY_RULES="bash(echo a, b), mcp__jira",
        AGENT_ACCESS="Read-Only",
        AGENT_BACKEND="CODEX",
        SELF_APPROVAL="No",
    )
    assert settings.allowed_users == ("U1", "U2")
    assert settings.allowed_globs == ("src/*.{js,ts}", "my docs/**")
    assert settings.allowed_tools == ("Read", "WebFetch")
    assert settings.deny_rules == ("Bash(echo a, b)", "mcp__jira")
    assert (settings.agent_access, settings.agent_backend) == (Access.READ_ONLY, "codex")
    assert settings.self_approval is False


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("AGENT_ACESS=none", "Did you mean AGENT_ACCESS?"),
        ("SANBOX=bubblewrap", "Did you mean SANDBOX?"),
        ("AGENT_ACCESS=read-onyl", "Did you mean read-only?"),
        ("AGENT_BACKEND=codx", "Did you mean codex?"),
        ("SELF_APPROVAL=flase", "Did you mean false?"),
        ("DENY_RULES=Bsah(rm *)", "Did you mean Bash?"),
        ("DENY_RULES=rm -rf", "is not a rule"),
        ("DENY_RULES=Bash( )", "Write Tool or Tool(pattern)"),
        ("ALLOW_RULES=Bash( )", "Write Tool or Tool(pattern)"),
        ("DENY_RULES=Bash(rm *", "do not pair up"),
        ("ALLOWED_TOOLS=Raed", "Did you mean Read?"),
        ("ALLOWED_CHANNELS=#general", "is not an id"),
        ("DISCORD_GUILDS=*", "Copy Server ID"),
        ("ALLOWED_CHANNELS=,", "no entries"),
        ("FORBIDDEN_GLOBS=src\\db\\**", "forward slashes"),
        ("\n\nAGENT_ACCESS: none", "line 3 (AGENT_ACCESS)"),
        ("AGENT_ACCESS", "line 1 (AGENT_ACCESS)"),
        ('BACKEND_MODEL="a\nAGENT_ACCESS=none\nX=b"', "takes in AGENT_ACCESS"),
        ("SYSTEM_PROMPT_FILE=gone.md", "SYSTEM_PROMPT_FILE: cannot read"),
        ("WORKSPACE_DIR=gone", "is not a directory"),
        ("ALLOWED_BACKENDS=claude\nBACKEND_FALLBACKS=codex", "not in ALLOWED_BACKENDS"),
    ],
)
def test_a_mistake_stops_start_up_and_names_the_fix(line, said):
    (problem,) = problems(line)
    assert said in problem


def test_the_choice_of_openais_api_reaches_the_backend():
    settings = load("OPENAI_API=chat")
    assert (settings.backend_config("openai").env["OPENAI_API"], settings.warnings) == ("chat", ())


def test_a_misspelt_limit_in_the_environment_is_caught_but_strangers_are_not():
    assert "AGENT_ACCESS" in problems(AGENT_ACESS="none")[0]
    assert load("ALLOWED_HOSTS=a\nOPENAI_API_BASE=b\nSLACK_USER_TOKEN=c", IS_SANDBOX="1")
    (warning,) = load("DISCORD_GUILD_ID=1\nDISCORD_GUILD=1").warnings
    assert warning.endswith("Did you mean DISCORD_GUILDS?")
    assert load("ADMIN=alice\nAGENT_ENV=ADMIN").environ["ADMIN"] == "alice"


def test_every_problem_at_once_and_no_secret():
    token = "very-secret-value"
    Path("config.yaml").write_text("chanels: {}")
    found = problems(
        f"SLACK_BOT_TOKEN={token}\nHEALTH_PORT={token}\nOPENAI_API_KEY=a {token}\n{token}",
        LOG_LEVEL="loud",
        CONFIG_FILE="config.yaml",
        serving=True,
    )
    names = ["HEALTH_PORT", "OPENAI_API_KEY", "LOG_LEVEL", "CONFIG_FILE", "SLACK_APP_TOKEN"]
    assert {problem.split(":")[0] for problem in found} == {*names, "ALLOWED_USERS", ".env, line 4"}
    assert token not in "".join(found) + repr(Settings(slack_bot_token=token))


CLEAN = "AGENT_ACCESS=none\n# café\nBACKEND_MODEL=modèle\n"


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", " \t\n\n", " # why\n")),
        "export AGENT_ACCESS = 'none'\n  backend_model=\"modèle\"",
        "AGENT_ACCESS=\u00a0“none”\n\u200bBACKEND_MODEL=modèle",
        "AGENT_ACCESS=none\nAGENT_ACCESS=\nM=modèle\nBACKEND_MODEL=${M}",
    ],
)
def test_env_files_as_people_save_them(saved):
    settings = load(saved)
    assert (settings.agent_access, settings.backend_model) == (Access.NONE, "modèle")


def test_the_environment_wins_unless_it_is_empty():
    settings = load(CLEAN, BACKEND_MODEL="other", AGENT_ACCESS="")
    assert (settings.agent_access, settings.backend_model) == (Access.NONE, "other")


def test_a_repeated_variable_warns():
    settings = load("BACKEND_MODEL=a\nBACKEND_MODEL=b")
    assert settings.backend_model == "b" and "more than once" in settings.warnings[0]


def test_a_named_env_file_must_exist():
    with pytest.raises(SettingsError, match=r"gone\.env"):
        load_settings(Path("gone.env"), {})


def test_the_deprecated_path_is_for_claude_only():
    settings = load(CLAUDE_CLI_PATH="/opt/claude")
    assert settings.backend_config("claude").cli_path == "/opt/claude"
    assert "BACKEND_CLI_PATH" in settings.warnings[0]
    assert load(CLAUDE_CLI_PATH="/opt/claude", AGENT_BACKEND="codex").backend_cli_path is None
    assert load(CLAUDE_CLI_PATH="/opt/claude", BACKEND_CLI_PATH="/new").backend_cli_path == "/new"


def test_vendor_keys_reach_agents_and_chat_tokens_do_not():
    settings = load("GEMINI_API_KEY=gemini-key-1\nHTTPS_PROXY=http://a:proxy-pass@b", **CHAT)
    env = settings.backend_config("gemini").env
    assert env["GEMINI_API_KEY"] == "gemini-key-1" and "DISCORD_BOT_TOKEN" not in env
    assert settings.secrets() == ["discord-token-1", "gemini-key-1", "proxy-pass"]
    assert "bedrock-key-1" in load(AWS_BEARER_TOKEN_BEDROCK="bedrock-key-1").secrets()


def test_what_only_serving_needs(tmp_path):
    assert [problem[:13] for problem in load().serve_problems()] == [
        "No chat token",
        "ALLOWED_USERS",
    ]
    Path("link").symlink_to(tmp_path)
    here = {"WORKSPACE_DIR": "link", "DATA_DIR": str(tmp_path.parent / "data"), **CHAT}
    assert load("BACKEND_MODEL=a", serving=True, **here).serve_problems() == []
    assert "the database" in problems(serving=True, **here | {"DATA_DIR": "data"})[0]
    assert "the env file" in problems("DISCORD_BOT_TOKEN=a", serving=True, **here)[0]


def test_a_name_in_place_of_an_id_warns(tmp_path):
    (tmp_path / "env").write_text("ALLOWED_USERS=U01AB,112233,*\nALLOWED_CHANNELS=general\n")
    (warning,) = load_settings(tmp_path / "env", {}).warnings
    assert warning.startswith("ALLOWED_CHANNELS: 'general'")


def test_a_missing_env_file_is_not_also_blamed_for_its_tokens(tmp_path):
    with pytest.raises(SettingsError) as caught:
        load_settings(tmp_path / "gone", {}, serving=True)
    (problem,) = caught.value.problems
    assert "gone" in problem
