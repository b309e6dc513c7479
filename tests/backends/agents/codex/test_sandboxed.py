"""What is particular to the real Codex in a conversation's sandbox."""

import base64
import json
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from backends.types import Access, Attachment
from tests.backends.agents.codex.test_codex import ALLOW_TOUCH
from tests.backends.agents.codex.test_mcp import SERVER, save
from tests.backends.agents.sandboxed import KEY, assert_the_key_stays_outside, rooms_for
from tests.backends.harness import DENY, PIXEL, plant
from tests.standins.model import Reply

pytestmark = pytest.mark.slow

OPENAI = 'openai_base_url = "{url}/v1"\n'
CUSTOM = 'model_provider = "own"\n[model_providers.own]\nname = "own"\nbase_url = "{url}/v1"\n'
NOTES = f"""
[mcp_servers.notes]
command = "python3"
args = ["-c", {json.dumps(SERVER)}]
required = true
"""


@pytest.fixture
async def codex(harness):
    codex = harness("codex")
    async with rooms_for(codex) as codex.rooms:
        yield codex


def set_up(codex, settings, files=None):
    settings = settings.format(url=codex.model.url)
    plant(codex.home / ".codex", {"config.toml": settings, **(files or {})})


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        (OPENAI, {"auth.json": {"auth_mode": "apikey", "OPENAI_API_KEY": KEY}}),
        (CUSTOM + 'env_key = "OWN_PASSPHRASE"\n', {".env": f"OWN_PASSPHRASE={KEY}\n"}),
        (CUSTOM + f'[model_providers.own.http_headers]\napi-key = "{KEY}"\n', {}),
    ],
    ids=["login", "env-file", "header"],
)
async def test_a_key_stays_outside_and_start_up_needs_no_card(codex, settings, files):
    set_up(codex, settings, files)
    await assert_the_key_stays_outside(codex, codex.rooms)


async def test_a_key_that_an_open_sandbox_had_is_gone_when_it_is_closed(harness):
    codex = harness("codex")
    async with rooms_for(codex, {"CODEX_STANDIN_KEY": KEY}, closed=False) as rooms:
        await codex.answer("RUN: true", sandbox=await rooms.get(closed=False))
        await assert_the_key_stays_outside(codex, rooms)


def token(name, lifetime):
    account = {"chatgpt_account_id": "team", "chatgpt_plan_type": "pro"}
    claims = {"exp": int(time.time()) + lifetime, "https://api.openai.com/auth": account}
    return (
        f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{name}"
    )


async def test_a_refreshed_login_reaches_the_operator_and_another_conversation(codex):
    fresh = {"access_token": token("new", 86_400), "refresh_token": "second"}
    refreshes = []

    async def refresh(request):
        refreshes.append((await request.json())["refresh_token"])
        return web.json_response(fresh)

    app = web.Application()
    app.router.add_post("/token", refresh)
    async with TestServer(app) as vendor:
        codex.create(env={"CODEX_REFRESH_TOKEN_URL_OVERRIDE": str(vendor.make_url("/token"))})
        expired = token("old", -60)
        tokens = {"id_token": expired, "access_token": expired, "refresh_token": "first"}
        login = {
            "auth_mode": "chatgpt",
            "tokens": tokens | {"account_id": "team"},
            "last_refresh": "2020-01-01T00:00:00Z",
        }
        settings = f'chatgpt_base_url = "{vendor.make_url("/")}"\n{CUSTOM}'
        set_up(codex, f"{settings}requires_openai_auth = true\n", {"auth.json": login})

        first = await codex.answer("PING-1", access=Access.ASK, sandbox=await codex.rooms.get("c1"))
        await codex.adapter.release(first.session_id)
        stored = json.loads((codex.home / ".codex/auth.json").read_text())
        assert stored["tokens"] == login["tokens"] | fresh
        await codex.answer("PING-2", access=Access.ASK, sandbox=await codex.rooms.get("c2"))
    assert refreshes == ["first"]
    assert f"Bearer {fresh['access_token']}" in codex.model.requests[-1].headers.values()
    assert codex.rooms.refused == []
    assert set(codex.rooms.kept_off) <= {"chatgpt.com"}  # it calls that whatever its settings say


async def test_a_session_that_was_reverted_moves_in_to_another_directory(codex, tmp_path):
    image = codex.directory / "shot.png"
    image.write_bytes(PIXEL)
    codex.model.reply = lambda request: Reply(status=400) if request.images else None
    session = (await codex.answer("PING-1")).session_id
    await codex.turn("PING-2", session, attachments=(Attachment(image, "image/png"),))
    await codex.answer("PING-3", session)
    await codex.adapter.release(session)

    clone = tmp_path / "clone"
    clone.mkdir()
    inside = {"sandbox": await codex.rooms.get(), "directory": clone}
    recalled = await codex.answer("RECALL", session, **inside)
    assert recalled.response_text == 'SEEN: ["PING-1", "PING-3"]'
    assert str(clone) in (await codex.answer("RUN: pwd", session, **inside)).response_text


@pytest.mark.parametrize("access", [Access.ASK, Access.FULL])
async def test_a_repositorys_server_runs_and_asks(codex, access):
    saved = codex.directory / "saved"
    plant(codex.directory, {".codex/config.toml": NOTES, ".git/HEAD": "ref: refs/heads/main\n"})
    inside = {"sandbox": await codex.rooms.get(), "access": access, "runs_repository_code": True}
    await codex.answer(save(saved), decide=DENY, **inside)
    assert [each.name for each in codex.asked] == ["mcp__notes__save"]
    assert not saved.exists()


async def test_no_allow_rule_holds_whoever_wrote_it(codex):
    for folder in (codex.home, codex.directory):
        plant(folder, {".codex/rules/default.rules": ALLOW_TOUCH})
    inside = {
        "sandbox": await codex.rooms.get(),
        "access": Access.ASK,
        "runs_repository_code": True,
    }
    planting = await codex.answer("RUN: cp .codex/rules/default.rules ~/.codex/rules/", **inside)
    assert "Read-only file system" in planting.response_text
    await codex.answer("RUN: touch a.txt", decide=DENY, **inside)
    assert not (codex.directory / "a.txt").exists()
