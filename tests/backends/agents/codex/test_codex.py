"""What is particular to the real Codex."""

import json
import re

import pytest

from backends.types import (
    Access,
    Attachment,
    Decision,
    ErrorKind,
    PermissionOption,
    Question,
    Retrying,
)
from tests.backends.harness import DENY, PIXEL, Sleeper, children, stop, until
from tests.backends.rigs.codex import add_settings, configure
from tests.standins.model import Call, Reply
from tests.standins.script import INPUT_TOKENS, OUTPUT_TOKENS

pytestmark = pytest.mark.slow

ALLOW_TOUCH = 'prefix_rule(pattern=["touch"], decision="allow")\n'


@pytest.mark.parametrize(
    ("mode", "access"),
    [("live", Access.ASK), ("live", Access.READ_ONLY), ("oneshot", Access.READ_ONLY)],
)
async def test_neither_rules_nor_a_permission_mode_widen_access(harness, mode, access):
    codex = harness("codex", mode)
    codex.create(permission_mode="danger-full-access")
    work = codex.directory
    session = (await codex.answer("PING-1")).session_id  # saved with full access
    for folder in (codex.home / ".codex/rules", work / ".codex/rules"):
        folder.mkdir(parents=True)
        (folder / "default.rules").write_text(ALLOW_TOUCH)
    add_settings(codex.home, f'[projects."{work}"]\ntrust_level = "trusted"\n')
    (work / "AGENTS.md").write_text("We indent with tabs.")

    for resumed in (session, None):
        await codex.answer("RUN: touch a.txt", resumed, access=access, decide=DENY)
        assert not (work / "a.txt").exists()
    assert len(codex.asked) == (2 if access is Access.ASK else 0)
    assert "We indent with tabs." in str(codex.model.requests[-1].body)
    assert "RUN: touch a.txt" in (await codex.answer("RECALL", session)).response_text


async def test_harmless_commands_ask_too_and_an_allowed_shell_takes_no_input(harness):
    codex = harness("codex")
    config = (codex.home / ".codex/config.toml").read_text()

    def reply(request):
        if not request.tool_results:
            return Reply(calls=[Call("exec_command", {"cmd": "sh", "tty": True})])
        found = re.search(r"session ID (\d+)", request.tool_results[0])
        if found and len(request.tool_results) == 1:
            typed = {"session_id": int(found[1]), "chars": "touch a.txt\n", "yield_time_ms": 2000}
            return Reply(calls=[Call("write_stdin", typed)])
        return Reply("Done.")

    await codex.answer("RUN: pwd", access=Access.ASK, decide=DENY)
    assert [call.command for call in codex.asked] == ["pwd"]
    codex.model.reply = reply
    await codex.answer("Open a shell.", access=Access.ASK)
    assert not (codex.directory / "a.txt").exists()
    assert (codex.home / ".codex/config.toml").read_text() == config  # it trusted no new project


async def test_an_older_models_question_goes_through_authorize(harness):
    codex = harness("codex_older")
    green = Decision(PermissionOption.ALLOW, "Green, please")
    result = await codex.answer("ASK", access=Access.ASK, decide=green)
    assert codex.asked == [
        Question("Which colour?", ("Red", "Blue"), descriptions=("Use Red", "Use Blue"))
    ]
    assert "Green, please" in result.response_text


async def test_conversations_share_a_process_and_are_released_one_by_one(harness, tmp_path):
    codex, sleeper = harness("codex"), Sleeper()
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    first = await codex.answer(f"RUN: {sleeper.detached}; sleep 0.2")
    second = await codex.answer("RUN: pwd", directory=elsewhere)
    assert str(elsewhere) in second.response_text
    assert [each.name() for each in children()].count("codex") == 1
    await sleeper.started()

    await codex.adapter.release(first.session_id)
    assert not sleeper.processes()
    codex.create(mode="oneshot")  # it would meet the server's lock on the thread
    assert sleeper.command in (await codex.answer("RECALL", first.session_id)).response_text


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_a_retry_is_announced_at_once(harness, mode):
    codex = harness("codex", mode)
    config = codex.home / ".codex/config.toml"
    config.write_text(
        config.read_text().replace("stream_max_retries = 0", "stream_max_retries = 20")
    )
    codex.model.fail("responses", 500)
    turn = codex.start("PING-1")
    await until(lambda: codex.seen(Retrying), turn)
    await stop(turn)
    assert codex.seen(Retrying)[0].kind is ErrorKind.UNAVAILABLE


async def test_a_usage_limit_shows_its_reset_time_and_keeps_the_session(harness):
    codex = harness("codex")
    session = (await codex.answer("PING-1")).session_id
    codex.model.fail("responses", 429, type="usage_limit_reached", resets_at=4_102_488_000)
    result = await codex.turn("PING-2", session)
    assert (result.error_kind, result.session_id) == (ErrorKind.RATE_LIMIT, session)
    assert "usage limit" in result.response_text
    assert "2100" in result.response_text


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_a_damaged_session_is_reported_as_lost(harness, mode):
    codex = harness("codex", mode)
    assert (await codex.turn("PING-1", "not-a-uuid")).error_kind is ErrorKind.SESSION_LOST
    session = (await codex.answer("PING-1")).session_id
    await codex.adapter.release(session)
    [transcript] = codex.home.glob(".codex/sessions/**/*.jsonl")
    transcript.write_text("garbage\n")
    result = await codex.turn("PING-2", session)
    assert result.error_kind is ErrorKind.SESSION_LOST, result.response_text


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_the_default_model_and_effort_return_when_a_turn_names_none(harness, mode):
    codex = harness("codex", mode)

    async def used(session=None, **named):
        await codex.answer("PING-1", session, **named)
        request = codex.model.requests[-1]
        return request.model, request.body["reasoning"]["effort"]

    usual = await used()
    assert await used(model="gpt-5.5", effort="xhigh") == ("gpt-5.5", "xhigh")
    session = codex.session_id
    assert await used(session) == usual
    await used(session, model="gpt-5.5", effort="xhigh")
    await codex.adapter.release(session)
    assert await used(session) == usual


async def test_the_users_own_model_and_effort_are_the_defaults(harness):
    codex = harness("codex")
    configure(codex.home, codex.model.url, 'model = "gpt-6-sol"\nmodel_reasoning_effort = "high"\n')
    session = (await codex.answer("PING-1", model="gpt-5.5", effort="low")).session_id
    await codex.answer("PING-2", session)
    request = codex.model.requests[-1]
    assert (request.model, request.body["reasoning"]["effort"]) == ("gpt-6-sol", "high")


@pytest.mark.parametrize("earlier", [[], ["PING-1"]])
async def test_a_refused_image_is_dropped_from_the_session(harness, earlier):
    codex = harness("codex")
    image = codex.directory / "shot.png"
    image.write_bytes(PIXEL)
    refusal = Reply(status=400, error={"message": "Unsupported image."})
    codex.model.reply = lambda request: refusal if request.images else None
    session = None
    for text in earlier:
        session = (await codex.answer(text, session)).session_id
    refused = await codex.turn("PING-2", session, attachments=(Attachment(image, "image/png"),))
    assert refused.rejected
    session = refused.session_id
    assert (await codex.answer("RECALL", session)).response_text == f"SEEN: {json.dumps(earlier)}"
    await codex.adapter.release(session)
    assert (await codex.answer("PING-3", session)).response_text == "ECHO-3"


async def test_a_rejected_turn_that_did_something_stays_in_the_session(harness):
    codex = harness("codex")
    codex.model.reply = lambda request: Reply(status=400) if request.tool_results else None
    assert (await codex.turn("RUN: true")).rejected
    assert "RUN: true" in (await codex.answer("RECALL", codex.session_id)).response_text


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_the_fill_of_the_context_is_that_of_the_last_request(harness, mode):
    context = (await harness("codex", mode).answer("RUN: true")).context
    assert context.tokens == INPUT_TOKENS + OUTPUT_TOKENS
    assert context.limit > 100_000


async def test_the_model_cannot_set_a_goal_that_codex_would_pursue_between_turns(harness):
    result = await harness("codex").answer("CODE: text(ALL_TOOLS.map(tool => tool.name))")
    assert "exec_command" in result.response_text
    assert "goal" not in result.response_text


async def test_a_script_that_outlasts_its_wait_still_asks_and_runs(harness):
    codex = harness("codex")
    script = (
        '// @exec: {"yield_time_ms": 1}\ntext(await tools.exec_command({cmd: "echo $((6*7))"}))'
    )
    first_steps = [Reply(calls=[Call("exec", script)])]
    codex.model.reply = lambda request: first_steps.pop() if first_steps else None
    result = await codex.answer("CODE: that script", access=Access.ASK)
    assert '"output":"42' in result.response_text
    assert len(codex.asked) == 1
