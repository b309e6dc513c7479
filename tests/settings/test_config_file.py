import pytest

from backends.types import Access, Capabilities
from gateway.model.runner import Constraints
from gateway.settings import SettingsError, load_settings

CHANNELS = """\
channels:
  C01: &strict
    workspace: repo
    backend: codex
    allowed_backends: [codex, openai]
    access: read-only
    contract:
      allowed_globs: [src/**]
      forbidden_globs: [src/db/**]
      max_changed_files: 0
      check_command: no
    system_prompt: Réponds.
    approvers: [112233445566778899]
    budget: 5
  998877665544332211:
    <<: *strict
    access: none
"""
BACKENDS = """\
backends:
  claude_code:
    command: /opt/claude
    modelTiers: {default: {model: usual}, cheap: {}, strong: {hint: strong}}
  cursor: {command: cursor}
  openai:
    prices:
      m1: {input: 1, output: 2, cachedInput: 0.5}
      default: {input: 3, output: 4}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    (tmp_path / "conf/repo").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)

    def load(text, encoding="utf-8", **environ):
        (tmp_path / "conf/config.yaml").write_bytes(text.encode(encoding))
        return load_settings(environ={"CONFIG_FILE": "conf/config.yaml", **environ})

    return load


def test_a_channel_overrides_the_variables(load, tmp_path):
    (tmp_path / "prompt.md").write_text("Be kind.\n")
    settings = load(
        CHANNELS,
        BACKEND_FALLBACKS="gemini,openai",
        FORBIDDEN_GLOBS="*.lock",
        MAX_CHANGED_FILES="9",
        SYSTEM_PROMPT_FILE="prompt.md",
    )
    policy = settings.policy("C01")
    assert policy.workspace == tmp_path / "conf/repo"
    assert (policy.backend, policy.fallbacks) == ("codex", ("openai",))
    assert policy.constraints == Constraints(
        allowed_globs=("src/**",), forbidden_globs=("*.lock", "src/db/**"), max_changed_files=0
    )
    assert (policy.check_command, policy.system_prompt) == ("no", "Be kind.\n\nRéponds.")
    assert (policy.approvers, policy.budget_daily_usd) == (("112233445566778899",), 5)
    merged = settings.policy("998877665544332211")
    assert (merged.access, merged.backend) == (Access.NONE, "codex")
    assert settings.policy("C02") == settings.policies()[""]
    assert settings.policy().allowed_backends == ("claude", "gemini", "openai")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CHANNELS.replace("\n", "\r\n"), "utf-16"),
        (CHANNELS.replace("  ", "\t"), "utf-8-sig"),
        (CHANNELS.replace("  ", "\u00a0 ").replace("read-only", "“Read-Only”"), "cp1252"),
    ],
    ids=["windows", "tabs", "pasted"],
)
def test_files_as_people_save_them(load, text, encoding):
    assert load(text, encoding).policies() == load(CHANNELS).policies()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "channels: {C1: {acess: none}}",
            "channels.C1.acess (line 1): unknown key. Did you mean access?",
        ),
        ("channels: {C1: {access: readonli}}", "Did you mean read-only?"),
        ("channels: {C1: {access: off}}", "channels.C1.access: 'off' is not known"),
        (
            "channels: {C1: {access: none, access: full}}",
            "channels.C1.access (line 1): appears twice",
        ),
        ("channels:\n  1: {access: none}\n  '1': {}", "channels.1 (line 3): appears twice"),
        ("channels: {general: {access: none}}", "'general' is not an id"),
        ("channels:\n  C1:\n  access: none", "'access' is not an id"),
        ("channels: {C1: {approvers: []}}", "channels.C1.approvers"),
        ("channels: {C1: {allowed_backends: [codex]}}", "lacks claude"),
        ("channels: {C1: {allowed_backends: [codex], workspace: repo}}", "lacks claude"),
        ("channels: {C1: {system_prompt_file: gone}}", "channels.C1.system_prompt_file"),
        ("channels: {C1: {approvers: [*]}}", "Put quotes"),
        ("channels: [C1]", "channels: should hold"),
        ("channels: {}\n---\nchannels: {}", "line 2"),
        ("backends: {claud: {}}", "Did you mean claude?"),
        ("backends: {claude: {}, claude_code: {}}", "appears twice"),
        ("backends: {codex: {modelTiers: {cheep: {}}}}", "Did you mean cheap?"),
        ("backends: {codex: {modelTiers: {cheap: {hint: low}}}}", "codex.modelTiers.cheap.hint"),
        ("backends: {codex: {modelTiers: {cheap: {hint: cheap, model: a}}}}", "not both"),
        ("backends: {codex: {prices: {a: {input: 1}}}}", "prices.a.output: is missing"),
        ("just words", "the file: should hold"),
    ],
)
def test_a_mistake_names_its_key(load, text, said):
    with pytest.raises(SettingsError) as caught:
        load(text)
    assert said in str(caught.value)


def test_an_empty_file_or_section_changes_nothing(load):
    assert load("# nothing yet\n").policy() == load("backends:\nchannels:\n  C1:\n").policy("C1")


def test_backends(load):
    settings = load(BACKENDS, AGENT_BACKEND="codex", BACKEND_MODEL="own", BACKEND_CLI_PATH="/x")
    claude, codex, cursor = map(settings.backend_config, ("claude", "codex", "cursor"))
    assert (claude.cli_path, claude.model) == ("/opt/claude", "usual")
    assert (codex.cli_path, codex.model) == ("/x", "own")
    assert (cursor.cli_path, cursor.model) == (None, None)
    offers = Capabilities(cheap_model="small", strong_model="large")
    for name, models in {
        "claude": ["usual", None, "large"],
        "codex": ["own", "small", "large"],
    }.items():
        assert [
            settings.tier_model(name, t, offers) for t in ("default", "cheap", "strong")
        ] == models
    assert settings.price("openai", "m1").cached_input == 0.5
    assert settings.price("openai", "m2").cached_input == 3
    assert settings.price("claude", "m1") is None


def test_a_channels_missing_workspace_does_not_stop_the_others(load, tmp_path):
    settings = load("channels: {C1: {workspace: gone}}")
    assert settings.policy("C1").workspace == tmp_path / "conf/gone"


def test_serving_checks_each_channels_workspace(load):
    found = load(CHANNELS, DATA_DIR="conf/repo/data").serve_problems()
    assert any(p.startswith("channels.C01.workspace") and "the database" in p for p in found)
