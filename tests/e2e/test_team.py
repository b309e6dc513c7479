"""Who can do what, what it cost, and who allowed it."""

import csv
import io
import json

import pytest

from tests.programs import program
from tests.standins.model import Reply

pytestmark = pytest.mark.slow


async def test_channels_have_their_own_workspace_backend_access_and_prompt(site, chat, model):
    other = site.root / "other"
    other.mkdir()
    mapping = {
        "workspace": str(other),
        "backend": "codex",
        "access": "full",
        "system_prompt": "Speak like a sailor.",
    }
    (site.root / "team.yaml").write_text(json.dumps({"channels": {chat.other_channel: mapping}}))
    await site.use("claude", "codex", AGENT_ACCESS="read-only", CONFIG_FILE="team.yaml").start()
    assert "codex · " in (await site.ask("RUN: touch a", "DONE", channel=chat.other_channel)).text
    assert "sailor" in json.dumps(model.requests[-1].body)
    assert "claude · " in (await site.ask("RUN: touch a", "DONE")).text
    assert "sailor" not in json.dumps(model.requests[-1].body)
    assert (other / "a").exists() and not (site.workspace / "a").exists()


async def test_a_running_turn_stops_at_the_cap(site, chat, model):
    prices = {"backends": {"openai": {"prices": {"default": {"input": 1000, "output": 0}}}}}
    (site.root / "team.yaml").write_text(json.dumps(prices))
    site.use("openai", BUDGET_DAILY_USD="0.35", CONFIG_FILE="team.yaml", ADMINS=chat.alice)
    await site.start()
    await site.ask("LOOP", "Stopped: the budget is used up.")
    await site.idle()
    assert len(model.requests) in (4, 5)  # $0.10 each
    await chat.click(
        await site.ask("PING-1", "The daily budget of this install is at"), "Lift for today"
    )
    await site.post("ECHO-1")


async def test_usage_and_audit_answer_who_what_and_how_much(site, chat, model):
    site.make_repository({"README": "hello\n"})
    await site.use("claude", "openai", ALLOWED_BACKENDS="claude,openai").start()
    await chat.say(f"=1+1 WRITE: {site.workspace / 'a.txt'}")
    await chat.click(await site.card(), "Allow", user=chat.bob)
    await site.post("DONE")
    await site.ask("!backend openai", "Switched", user=chat.bob)
    await site.ask("PING-1", "cost unknown", user=chat.bob)

    usage = json.loads((await site.cli("usage", "--json", "--by", "person")).out)
    assert [(row["name"], row["prompt_tokens"], row["cost_usd"] is None) for row in usage] == [
        ("alice", 200, False),
        ("bob", 100, True),
    ]
    table = (await site.cli("usage")).out
    assert "█" in table and "unknown" in table and "By backend" in table

    text = (await site.cli("audit", "--csv", "--file", "a.txt", "--since", "1h")).out
    turn, call = csv.DictReader(io.StringIO(text))
    assert turn["request"].startswith("'=1+1") and float(turn["cost_usd"]) > 0
    assert (call["name"], call["tool"], call["decided_by"]) == (
        "alice",
        "Write",
        f"bob ({chat.bob})",
    )
    assert "PING-1" in (by_bob := (await site.cli("audit", "--person", "bob")).out)
    assert "a.txt" not in by_bob
    assert "No turn" in (await site.cli("audit", "--until", "2020-01-01")).out
    assert "--since" in (await site.cli("audit", "--since", "last week")).err


async def test_secrets_are_masked_in_all_that_leaves(site, chat, model):
    key, token = "sk-configured-0123456789abcdef", "ghp_" + "a1B2" * 9
    site.make_repository({"README": "hello\n"})
    await site.use("claude", ANTHROPIC_API_KEY=key).start()
    model.reply = lambda request: f"RUN: echo {key} {token} > leak.txt"
    await chat.say("leak it")
    await chat.click(await site.card(), "Allow")
    await site.post("DONE")
    model.reply = lambda request: Reply([*f"It is {key} and {token}", "\nATTACH: leak.txt"])
    await site.ask("tell me", "It is [secret] and [secret]")
    await site.ask("!diff", "+[secret] [secret]")
    await site.idle()
    logs = [path.read_text() for path in (site.data / "logs").rglob("*") if path.is_file()]
    files = [data.decode() for post in chat.posts() for data in post.files.values()]
    said = [repr(chat.calls), site.output, (await site.cli("audit", "--json")).out]
    assert logs and files
    assert not [text for text in logs + files + said if key in text or token in text]


async def test_the_sandbox_confines_agents_and_checks(site, chat, model):
    program("bwrap")
    site.make_repository({"README": "hello\n"})
    (site.root / ".env").write_text("QUERY_TIMEOUT_MS=123456\n")
    outside = site.root / "outside"
    check = f"touch {outside}; test ! -s {site.data}/threadhand.db"
    site.use("claude", "openai", SANDBOX="bubblewrap", AGENT_ACCESS="full", CHECK_COMMAND=check)
    await site.start(ALLOWED_BACKENDS="claude,openai")
    await site.ask("!task RUN: echo private-$((6*7)) > theirs.txt", "theirs.txt")
    (theirs,) = site.data.rglob("theirs.txt")
    (site.workspace / "probe.sh").write_text(
        f"touch {outside}; cat {site.root}/.env {site.data}/threadhand.db {theirs}; touch $1\n"
    )
    for backend in ("claude", "openai"):
        await site.ask(f"!backend {backend}", backend)
        answer = await site.ask(f"RUN: sh probe.sh {backend}.txt", "DONE")
        (output,) = model.requests[-1].tool_results
        assert not any(text in output for text in ("123456", "SQLite", "private-42")), output
        assert (site.workspace / f"{backend}.txt").exists() and not outside.exists()
        assert "Unresolved" not in answer.text


async def test_a_conversation_fails_over_and_comes_back(site, chat, model):
    site.use("claude", "codex", BACKEND_FALLBACKS="codex", CLAUDE_CODE_MAX_RETRIES="10")
    await site.start()
    await site.ask("PING-1", "ECHO-1")
    model.fail("anthropic", 429, retry_after=3600)
    answer = await site.ask("RECALL", "SEEN")
    assert "PING-1" in answer.text and "codex · " in answer.text
    assert any("claude" in post.text and "codex" in post.text for post in site.posts()[1:-1])
    model.recover("anthropic")
    await site.ask("!backend codex", "resumes its session")
    await site.ask("PING-2", "ECHO-2")
    await site.ask("!backend claude", "resumes its session")
    await site.ask("PING-3", "ECHO-3")
    last = model.requests[-1]
    assert last.dialect == "anthropic" and "PING-1" in last.user_texts[0]
    assert "missed" in last.prompt and "ECHO-2" in last.prompt and "ECHO-1" not in last.prompt


async def test_without_fallbacks_trouble_is_told_and_no_other_vendor_is_used(site, chat, model):
    site.use("claude", "codex", ALLOWED_BACKENDS="claude,codex", CLAUDE_CODE_MAX_RETRIES="10")
    await site.start()
    await site.ask("SAY: you may hit a rate limit", "you may hit")
    assert len(site.posts()) == 1
    model.fail("anthropic", 429, retry_after=2)
    await chat.say("RECALL")
    assert not (await site.post("retry")).pinged  # a notice, and not yet the answer
    model.recover("anthropic")
    assert "you may hit" in (await site.post("SEEN")).text
    assert {request.dialect for request in model.requests} == {"anthropic"}


async def test_a_lost_session_is_replaced_once_with_a_recap(site, chat, model):
    await site.use("claude", BACKEND_MODE="oneshot", AGENT_ACCESS="read-only").start()
    await site.ask("PING-1", "ECHO-1")
    (session,) = site.sql("SELECT session_id FROM sessions")
    await site.ask("FAIL: 500", "scripted 500")
    assert site.sql("SELECT session_id FROM sessions") == [session]
    (transcript,) = site.home.rglob(f"{session[0]}.jsonl")
    transcript.write_text("garbage")
    assert "PING-1" in (await site.ask("RECALL", "SEEN")).text
    assert "session" in site.posts()[-2].text
    assert site.sql("SELECT session_id FROM sessions") != [session]
