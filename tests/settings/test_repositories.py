"""`repositories` in the config file, and how each combines with a channel."""

import json
import subprocess

import pytest

from backends.types import Access
from gateway.masking import Masker
from gateway.model.publishing import Repository
from gateway.settings import SettingsError, load_settings

URL = "git@example.com:team/api.git"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(api, channel=None, others=None, **environ):
        config = {"repositories": {"api": api, **(others or {})}, "channels": {"C1": channel}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        return load_settings(environ={"CONFIG_FILE": "config.yaml", **environ})

    return load


def test_a_host_is_told_of_the_repository_and_adds_its_rules(load):
    api = {"url": URL, "base": "release/2", "setup": "", "network_allow": ["pkg.example.com"]}
    rules = {"allow_rules": ["bash(npm test)"], "deny_rules": ["Read(*.pem)"]}
    settings = load(api | rules, {"repository": "API"}, SANDBOX="bubblewrap", DENY_RULES="WebFetch")
    policy = settings.policy("C1")
    assert policy.workspace is None
    assert policy.repository == Repository(
        name="api",
        url=URL,
        base="release/2",
        setup="",
        allow_rules=("Bash(npm test)",),
        deny_rules=("Read(*.pem)",),
        network_allow=("pkg.example.com",),
    )
    assert settings.in_repository(policy.repository).deny_rules == ("WebFetch", "Read(*.pem)")
    assert settings.policy("C1", "").repository is None
    assert settings.policy("C2").repository is None


def test_the_narrower_limit_holds(load, tmp_path):
    api = {
        "url": URL,
        "access": "full",
        "allowed_backends": ["codex", "gemini"],
        "system_prompt": "Repository.",
        "contract": {
            "allowed_globs": ["**/*.py"],
            "forbidden_globs": ["b"],
            "max_changed_files": 0,
            "max_diff_bytes": 90,
            "check_command": "touch second; exit 3",
        },
    }
    channel = {
        "access": "read-only",
        "allowed_backends": ["claude", "codex"],
        "system_prompt": "Channel.",
        "contract": {
            "allowed_globs": ["src/**"],
            "forbidden_globs": ["a"],
            "max_changed_files": 5,
            "max_diff_bytes": 50,
            "check_command": "touch 'first'; cd /; exit 0 # fine",
        },
    }
    settings = load(api, channel, FORBIDDEN_GLOBS="c")
    policy = settings.policy("C1", "api")
    assert (policy.access, policy.backend) == (Access.READ_ONLY, "codex")
    assert policy.allowed_backends == ("codex",)
    assert policy.system_prompt == "Channel.\n\nRepository."
    limits = policy.constraints
    assert (limits.allowed_globs, limits.also_allowed_globs) == (("src/**",), ("**/*.py",))
    assert limits.forbidden_globs == ("c", "a", "b")
    assert (limits.max_changed_files, limits.max_diff_bytes) == (0, 50)
    assert subprocess.run(["sh", "-c", policy.check_command], check=False).returncode == 3
    assert (tmp_path / "first").exists()
    assert (tmp_path / "second").exists()

    by_dm = settings.policy("D1", "api")
    assert (by_dm.access, by_dm.allowed_backends) == (Access.FULL, ("codex", "gemini"))
    assert set(settings.backends_of_all_channels()) == {"claude", "codex", "gemini"}


@pytest.mark.parametrize(
    ("workspace", "name"), [("link", "api"), ("code/api/src", ""), ("code", "")]
)
def test_a_workspace_that_reaches_a_repository_gets_its_rights(load, tmp_path, workspace, name):
    (tmp_path / "link").symlink_to("code/api")
    api = {"path": "code/api", "users": ["U1"], "access": "read-only"}
    policy = load(api, {"workspace": workspace, "access": "full"}).policy("C1")
    assert (policy.repository_name, policy.access) == (name, Access.READ_ONLY)
    assert [people.users for people in policy.people] == [("U1",)]


@pytest.mark.parametrize(
    ("api", "problem"),
    [
        ({}, "api: needs a url"),
        ({"url": URL, "path": "x"}, "not both"),
        ({"path": URL}, "Write url in place of path"),
        ({"url": "--upload-pack=true"}, "for an option"),
        ({"url": "ext::true"}, "run a command"),
        ({"url": "ssh://-oFoo/x"}, "no usable host"),
        ({"url": "ssh://%2DoFoo/x"}, "no usable host"),
        ({"url": "example.com/team/api"}, "is not a URL for git"),
        ({"url": "htps://example.com/x"}, "should start with one of"),
        ({"url": "https://example.com"}, "no repository on it"),
        ({"url": "https://me:hunter/22@example.com/x"}, "write / as %2F"),
        ({"url": ["https://me:hunter22@example.com/x"]}, "api.url: should be a valid string"),
        ({"url": URL, "base": "-f"}, "api.base: '-f' is not a name"),
        ({"url": URL, "base": "a..b"}, "is not a name"),
        ({"url": URL, "base": "origin/main"}, "Write main"),
        ({"url": URL, "users": []}, "api.users"),
        ({"url": URL, "aprovers": ["U1"]}, "Did you mean approvers?"),
        ({"url": URL, "access": "auto"}, "api.access: auto needs a sandbox"),
        ({"url": URL, "network_allow": ["x.example"]}, "api.network_allow: needs a sandbox"),
    ],
)
def test_a_mistake_in_a_repository_stops_start_up(load, api, problem):
    with pytest.raises(SettingsError) as error:
        load(api)
    assert problem in str(error.value)
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ({"channel": {"repository": "apu"}}, "Did you mean api?"),
        ({"channel": {"repository": "api", "workspace": "x"}}, "a workspace or a repository"),
        ({"channel": {"repository": "api", "allowed_backends": ["claude"]}}, "allows only codex"),
        ({"others": {"API": {"url": URL}}}, "only in letter case"),
        ({"others": {"my api": {"url": URL}}}, "can be typed in chat"),
        ({"others": {"copy": {"path": "./api/"}}}, "is the path of api too"),
        ({"GITEA_URL": "https://git.example.com"}, "GITEA_TOKEN: is needed"),
        ({"GITEA_TOKEN": "0123456789"}, "GITEA_URL: is needed"),
        ({"GITEA_URL": "https://git.example.com/api/v1/"}, "without /api/v1"),
    ],
)
def test_a_conflict_stops_start_up(load, more, problem):
    with pytest.raises(SettingsError) as error:
        load({"path": "api", "allowed_backends": ["codex"]}, **more)
    assert problem in str(error.value)


def test_a_path_must_not_hold_the_database(load):
    (problem,) = load({"path": "api"}, DATA_DIR="api/data").workspace_problems()
    assert problem.startswith("repositories.api.path: ")


@pytest.mark.parametrize(
    ("login", "secret"),
    [("me:p%40ss-word-1", "p@ss-word-1"), ("0123456789abcdef0123", ""), ("me:pw", "")],
)
def test_a_password_or_token_in_a_url_is_kept_and_masked(load, login, secret):
    url = f"https://{login}@example.com/team/api.git"
    settings = load({"url": url})
    assert settings.repositories()["api"].repository.url == url
    masked = Masker(settings.secrets()).mask(f"{url} {secret}")
    assert login.rpartition(":")[2] not in masked
    assert not secret or secret not in masked
    assert "example.com/team/api.git" in masked


def test_giteas_token_reaches_no_agent(load):
    gitea = {"GITEA_URL": "https://git.example.com", "GITEA_TOKEN": "0123456789"}
    settings = load({"url": URL}, AGENT_ENV="GITEA_*", **gitea)
    assert "GITEA_TOKEN" not in settings.backend_config("claude").env
    assert "0123456789" in settings.secrets()
