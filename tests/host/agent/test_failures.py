"""What people read when an agent fails, and what they are offered."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from backends.types import Access, BackendEventResult, ErrorKind, Note, Retrying
from gateway.host.agent.failures import explain, limit_resets_at
from gateway.host.agent.outage import as_failure, outlasts
from gateway.masking import Masker
from gateway.model.runner import Job
from tests.backends.conftest import agent, harness, model  # noqa: F401
from tests.backends.harness import EVERY, on, stop, until
from tests.host.scripted import CAPABLE, Scripted, finish, sh, spec
from tests.standins.model import DIALECTS

SECRET = "a-secret-of-the-operator"
QUOTA = "Your quota will reset after 2h10m0s."
# These take seconds to start, and report a limit in the same words as when they are live.
SAME_AS_LIVE = [(name, "oneshot") for name in ("copilot", "gemini", "opencode")]
WITH_A_MODEL = [
    case for case in EVERY if case[0] not in ("acp", "codex_older") and case not in SAME_AS_LIVE
]


def failure(text, kind=ErrorKind.FAILED, **fields):
    return BackendEventResult(text, is_error=True, error_kind=kind, **fields)


def explained(result):
    return explain(result, "claude", Masker([SECRET]))


@pytest.mark.parametrize("kind", list(ErrorKind))
def test_our_words_come_first(kind):
    ours, theirs = explained(failure("Theirs.\nOurs.", kind, advice="Ours.")).split("\n\n")
    assert ours.startswith("**claude ") and ours.endswith(" Ours.") and theirs == "> Theirs."


@pytest.mark.parametrize(
    ("error", "quote"),
    [
        ('API Error: 500 {"type":"error","error":{"message":"Down"}}', "> API Error: 500 Down"),
        (json.dumps([{"error": {"message": '{"error": {"message": "Inner"}}'}}]), "> Inner"),
        ('Failed: {"error":{"message":"Cut o', "> Failed: Cut o"),
        ("502 <html><title>Bad Gateway</title><body>x</body></html>", "> 502 Bad Gateway"),
        ("TypeError: no\n    at f (/a/b.js:1:2)\n\nNode.js v22.1.0", "> TypeError: no"),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nOSError: no',
            "> OSError: no",
        ),
        ('{"message": "\\u0061-secret-of-the-operator"}', "> [secret]"),
    ],
)
def test_the_vendors_words_are_a_message(error, quote):
    assert explained(failure(error)).split("\n\n")[1] == quote


@pytest.mark.parametrize("error", ["x" * 590 + SECRET, "word " * 9000, '{"a":' * 9000])
def test_a_quotation_is_short_and_holds_no_part_of_a_secret(error):
    text = explained(failure(error))
    assert len(text) < 800 and SECRET[:8] not in text


async def test_a_long_limit_ends_the_call_and_names_who_could_go_on(host):
    async def sleep_for_hours(request, on_event, authorize):
        await on_event(Retrying(ErrorKind.RATE_LIMIT, QUOTA))
        await until(lambda: False)

    reckless = Scripted(name="cursor", capabilities=replace(CAPABLE, approvals=False))
    others = [reckless, Scripted(name="codex"), Scripted(name="gemini")]
    # A worker may allow fewer than its hub does, and takes no run for the others.
    runner = await host(Scripted(sleep_for_hours), *others, allowed_backends="claude,cursor,codex")
    turn = spec(access=Access.ASK, alternatives=("cursor", "gemini", "codex"))
    outcome = await finish(runner, turn)
    assert "The limit resets in 2 h 10 min, " in outcome.text
    assert outcome.resets_at == pytest.approx(time.time() + 7800, abs=30)
    assert outcome.alternatives == ("codex",)


async def test_an_agent_may_sit_out_a_limit_that_ends_within_its_time(host):
    async def sit_it_out(request, on_event, authorize):
        await on_event(Retrying(ErrorKind.RATE_LIMIT, QUOTA))
        await asyncio.sleep(0)
        return "Done."

    runner = await host(Scripted(sit_it_out), query_timeout_ms=3 * 3_600_000)
    outcome = await finish(runner, spec())
    assert outcome.text == "Done."
    assert "The limit resets in 2 h 10 min, " in outcome.notices[0]


@on(WITH_A_MODEL)
async def test_each_backend_says_when_its_limit_resets(agent):  # noqa: F811
    resets_at = int(time.time()) + 7800
    for dialect in DIALECTS:
        error = {"type": "usage_limit_reached", "resets_at": resets_at, "message": QUOTA}
        agent.model.fail(dialect, 429, retry_after=7800, **error)
    turn = agent.start("PING-1")
    await until(lambda: turn.done() or any(outlasts(each, 600) for each in agent.seen(Retrying)))
    if turn.done():
        result = turn.result()
    else:
        await stop(turn)
        result = as_failure(agent.seen(Retrying)[-1])
    assert limit_resets_at(result) == pytest.approx(resets_at, abs=90)
    assert "{" not in explained(result)


async def test_chat_gets_short_paths_but_a_diff_stays_as_it_is(host, repo, tmp_path):
    async def work(request, on_event, authorize):
        sh(request.directory, "pwd > where")
        await on_event(Note(f"Reading {request.directory}/README"))
        return f"See `{request.directory}/src/api/a.py`, and not {repo}/README."

    runner = await host(Scripted(work), repair_rounds=0)
    place = {"worktree": True, "shortens_paths": True}
    outcome = await finish(runner, spec(check_command="pwd; false", **place))
    assert "See `src/api/a.py`, and not …/work/README." in outcome.text
    assert "Reading README" in outcome.notices
    assert str(tmp_path) not in "".join([outcome.text, *outcome.notices])
    assert f"+{outcome.directory}" in (await finish(runner, spec(job=Job.DIFF, **place))).text
