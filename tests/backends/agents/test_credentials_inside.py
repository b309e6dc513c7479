"""Which credentials of Codex, Gemini and OpenCode enter a closed sandbox, and what comes back."""

import json
from types import SimpleNamespace

import pytest

from backends.agents.codex.spec import SPEC as CODEX
from backends.agents.gemini.spec import SPEC as GEMINI
from backends.agents.opencode.spec import SPEC as OPENCODE
from backends.cli.spec import LaunchContext
from backends.types import Access, BackendAdapterConfig, TurnRequest
from tests.backends.agents.sandboxed import KEY
from tests.backends.harness import plant

OPENCODE_LOGINS = ".local/share/opencode/auth.json"
SUBSCRIPTION = {"type": "oauth", "access": "a1", "refresh": "r1", "expires": 1, "accountId": "ours"}


@pytest.fixture
def confine(tmp_path):
    """Gives the confinement, and all the text that it puts inside."""

    def confine(spec, files, **env):
        plant(tmp_path, files)
        env["HOME"] = str(tmp_path)
        request = TurnRequest(prompt="", directory=tmp_path, access=Access.ASK)
        context = LaunchContext(BackendAdapterConfig(), request, tmp_path / "handed", env)
        confinement = spec.confinement(context, SimpleNamespace(is_closed=True))
        needs = confinement.needs
        paths = [*needs.readable, *needs.substitutes.values()]
        texts = [path.read_text() for path in paths if path.is_file()]
        texts += confinement.without_keys(confinement.variables(env), ()).values()
        for login in confinement.logins:
            if (path := login.state / login.name).exists():
                texts.append(json.dumps(login.for_sandbox(json.loads(path.read_text()))))
        return confinement, "\n".join(texts)

    return confine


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
    confinement, inside = confine(spec, files, **env)
    assert [(route.url, route.key) for route in confinement.needs.routes] == [(url, KEY)]
    assert KEY not in inside
    assert (confinement.needs.hosts, confinement.credentials_inside) == ((), ())


def test_opencode_names_what_must_be_inside_and_takes_back_only_tokens(confine):
    logins = {
        "openai": SUBSCRIPTION,
        "unheard-of": {"type": "api", "key": "needed-inside"},
        "groq": {"type": "api", "key": KEY},
    }
    confinement, inside = confine(OPENCODE, {OPENCODE_LOGINS: logins})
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
    confinement, inside = confine(GEMINI, files, GEMINI_API_KEY=KEY)
    is_used = login == "oauth-personal"
    assert ("the-accounts-token" in inside) is is_used
    assert bool(confinement.credentials_inside) is is_used
    assert KEY not in inside
