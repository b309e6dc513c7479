"""From a task in a thread to a pushed branch, with real git and real agents."""

import json
from pathlib import Path

import pytest

from tests.standins.model import Reply

pytestmark = pytest.mark.slow


def worktree(site, thread):
    query = "SELECT directory, branch FROM conversations WHERE key LIKE ?"
    ((directory, branch),) = site.sql(query, f"%:{thread.id}")
    return Path(directory), branch


async def test_two_threads_write_one_file_then_undo_and_ship(site, chat):
    remote = site.make_repository({"a.txt": "original\n"})
    await site.use("claude", AGENT_ACCESS="full").start()
    await site.ask("!pr", "no changes to publish")
    one = await chat.say("!task RUN: echo apples > a.txt")
    two = await chat.say("!task RUN: echo pears > a.txt", user=chat.bob)
    await site.until(lambda: len(site.posts("a.txt | 2 +-")) == 2)
    for thread, mine, theirs in ((one, "apples", "pears"), (two, "pears", "apples")):
        diff = await site.ask("!diff", f"+{mine}", thread=thread.id, mention=False)
        assert theirs not in diff.text
    assert site.git("status", "--porcelain") == ""

    await site.kill()
    await site.start()
    await site.ask("!undo", "Undid the last turn", thread=one.id, mention=False)
    assert (worktree(site, one)[0] / "a.txt").read_text() == "original\n"

    await chat.say("!pr Prefer pears", thread=two.id, mention=False, user=chat.bob)
    card = await site.card()
    branch = "threadhand/prefer-pears"
    assert site.git("branch", "--list", branch, cwd=remote) == ""
    await chat.click(card, "Allow")
    await site.idle()
    assert site.git("show", f"{branch}:a.txt", cwd=remote) == "pears"
    assert site.git("show", "main:a.txt", cwd=remote) == "original"
    assert "bob" in site.git("log", "-1", branch, cwd=remote)
    audited = json.loads((await site.cli("audit", "--json", "--person", "bob")).out)
    assert site.git("rev-parse", branch, cwd=remote) in [row["commit"] for row in audited]


async def test_a_forbidden_shell_write_is_reverted_and_ask_exits_1(site, model):
    site.make_repository({"src/api/a.py": "", "src/db/b.py": "keep\n"})
    site.use("codex", AGENT_ACCESS="full", ALLOWED_GLOBS="src/api/**", FORBIDDEN_GLOBS="src/db/**")
    model.reply = lambda request: "RUN: echo ok > src/api/a.py; echo bad > src/db/b.py"
    result = await site.cli("ask", "change things")
    assert result.code == 1 and "src/db/b.py" in result.out and ".patch" in result.out
    assert (site.workspace / "src/db/b.py").read_text() == "keep\n"
    assert (site.workspace / "src/api/a.py").read_text() == "ok\n"
    for prompt in (model.requests[0].prompt, model.requests[-1].prompt):
        assert "You may only modify files matching: src/api/**" in prompt
    assert "Do NOT modify files matching: src/db/**" in model.requests[0].prompt


async def test_a_failing_check_is_repaired_in_round_two(site, chat, model):
    def agent(request):
        repairing = "Fix these specific issues only" in request.prompt
        return f"RUN: echo {'right' if repairing else 'wrong'} > a.txt"

    model.reply = agent
    site.make_repository({"a.txt": ""})
    await site.use("claude", AGENT_ACCESS="full", CHECK_COMMAND="grep right a.txt").start()
    answer = await site.ask("do it", "After repair:")
    assert "for the operator" not in answer.text
    assert (site.workspace / "a.txt").read_text() == "right\n"
    assert site.sql("SELECT iteration, prompt_tokens FROM ledger") == [(1, 200), (2, 200)]


async def test_another_backend_reviews_and_its_findings_are_fixed(site, chat, model):
    site.make_repository({"a.txt": ""})
    await site.use("claude", "codex", AGENT_ACCESS="full", ALLOWED_BACKENDS="claude,codex").start()
    await site.ask("RUN: echo teh > a.txt", "a.txt | 1 +")
    model.reply = lambda request: Reply("FINDING: a.txt:1 | teh is a typo | write the")
    await chat.say("!review Codex")
    review = await site.card("Fix these")
    assert model.requests[-1].dialect == "responses" and "+teh" in model.requests[-1].prompt
    model.reply = lambda request: Reply("Mended.")
    await chat.click(review, "Fix these")
    await site.post("Mended.")
    assert model.requests[-1].dialect == "anthropic" and "is a typo" in model.requests[-1].prompt


async def test_a_handoff_holds_the_conversation_until_it_is_taken_back(site, chat):
    await site.use("claude").start()
    await site.ask("PING-1", "ECHO-1")
    ((session,),) = site.sql("SELECT session_id FROM sessions")
    handoff = await site.ask("!handoff", f"--resume {session}")
    assert not [child for child in site.children() if child.status() != "zombie"]
    await chat.say("PING-2")
    assert "handed off to a terminal" in (await site.card("Stop")).text
    await chat.click(handoff, "Take it back")
    await site.post("ECHO-2")
