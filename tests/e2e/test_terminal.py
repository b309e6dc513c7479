"""`ask`, `chat` and the operator's commands."""

import asyncio
import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from tests.standins.chat import until
from tests.standins.model import Reply

pytestmark = pytest.mark.slow


async def test_ask_resumes_by_name_and_reports_json(site):
    site.use("claude")
    first = await site.cli("ask", "-", "--conversation", "work", stdin=b"/clear PING-1")
    assert (first.code, first.out, first.err) == (0, "ECHO-1\n", "")
    report = json.loads((await site.cli("ask", "RECALL", "--conversation", "work", "--json")).out)
    assert "PING-1" in report["text"] and report["error"] is None and report["session_id"]
    assert (report["backend"], report["usage"]["total_tokens"]) == ("claude", 110)
    failed = await site.cli("ask", "FAIL: 400", "--json")
    assert failed.code == 1 and "400" in json.loads(failed.out)["error"]


async def test_ask_without_a_terminal_denies_and_says_why(site):
    result = await site.use("openai").cli("ask", "WRITE: a.txt")
    assert "no terminal" in result.err and not (site.workspace / "a.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "stdin", "named"),
    [
        (["-"], b" \n", "empty"),
        (["-"], b"x" * 1_000_001, "1,000,000"),
        (["a", "--conversation", "b:c"], b"", "colon"),
    ],
    ids=["empty", "huge", "name"],
)
async def test_ask_refuses_bad_input(site, arguments, stdin, named):
    result = await site.cli("ask", *arguments, stdin=stdin)
    assert result.code == 1 and named in result.err


async def test_terminals_and_reports_work_beside_a_daemon(site, chat, model):
    await site.use("openai").start()
    asks = [asyncio.create_task(site.cli("ask", "HOLD: one", "--conversation", "shared"))]
    await model.held("one")
    asks.append(asyncio.create_task(site.cli("ask", "RECALL", "--conversation", "shared")))
    await site.until(lambda: site.sql("SELECT count(*) FROM turns") == [(2,)])
    await site.kill()
    await site.start()  # must leave a living terminal's turn alone
    status = json.loads((await site.cli("status", "--json")).out)
    assert [turn["state"] for turn in status["turns"]] == ["running", "waiting"]
    assert str(site.process.pid) in status["daemon"]
    assert "HOLD: one" in (await site.cli("status")).out
    model.release("one")
    first, second = await asyncio.gather(*asks)
    assert first.out == "held one\n" and "HOLD: one" in second.out and len(model.requests) == 2

    assert (await site.cli("backup", "copy.db")).code == 0
    assert "exists already" in (await site.cli("backup", "copy.db")).err
    with closing(sqlite3.connect(site.root / "copy.db")) as copy:
        assert copy.execute("SELECT count(*) FROM turns").fetchall() == [(2,)]


async def test_run_with_no_tokens_and_no_agent_opens_on_echo(site):
    unset = dict.fromkeys([*site.chat.env, "AGENT_BACKEND"], "")
    result = await site.cli("run", stdin=b"hello there\n", PATH="/nowhere", **unset)
    assert result.code == 0 and "npm install" in result.out and "hello there" in result.out


async def test_chat_uses_an_api_key_that_it_finds(site):
    site.use("openai", AGENT_BACKEND="", PATH="/nowhere")
    result = await site.cli("chat", stdin=b"PING-1\n")
    assert "OPENAI_API_KEY" in result.out and "ECHO-1" in result.out


async def test_chat_opens_on_a_key_that_comes_with_no_model(site, model):
    site.use("openai", AGENT_BACKEND="", OPENAI_MODEL="", PATH="/nowhere")
    result = await site.cli("chat", stdin=b"PING-1\n")
    assert result.code == 0 and "OPENAI_MODEL" in result.out and not model.requests
    site.use("anthropic", AGENT_BACKEND="", ANTHROPIC_MODEL="", PATH="/nowhere")
    result = await site.cli("chat", stdin=b"PING-1\n")
    assert "ECHO-1" in result.out and model.requests[-1].model in result.out


async def test_chat_leaves_a_task_and_then_itself(site):
    site.make_repository({"a.txt": "a"})
    result = await site.cli("chat", stdin=b"!task one\n!status\nexit\n!status\nquit\nunread\n")
    assert result.out.count("Directory:") == 2 and result.out.count("Branch:") == 1
    assert result.code == 0 and "unread" not in result.out


async def test_chat_keeps_long_lines_of_code_whole(site):
    line = "echo " + "word " * 40 + "end"
    site.use("openai")
    site.model.reply = lambda request: Reply(
        text=f"```sh\n{line}\n```\n- a\n  ```\n  {line}\n  ```"
    )
    shown = (await site.cli("chat", stdin=b"go\n")).out
    assert line in shown and shown.count("word") == 80


async def test_output_survives_a_locale_that_is_not_utf_8(site):
    result = await site.cli("ask", "-", stdin="ok ✓".encode(), PYTHONIOENCODING="ascii")
    assert (result.code, result.out) == (0, "ok ?\n")


async def test_chat_streams_asks_stops_and_remembers_lines(site, model):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    own_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    site.use("openai", TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1")
    command = [sys.executable, "-c", own_terminal, *site.command, "chat"]
    process = subprocess.Popen(command, env=site.env, cwd=site.root, stdin=theirs)
    screen = bytearray()

    async def expect(text, then=b""):
        def shown():
            with suppress(BlockingIOError):
                screen.extend(os.read(ours, 65536))
            return text.encode() in screen

        await until(shown, 90)
        del screen[: screen.index(text.encode()) + len(text)]
        os.write(ours, then)

    prompt = "\x1b[?2004h"  # written once the line editor has the terminal
    try:
        await expect(prompt, b"WRITE: a.txt\r")
        await expect("+written")
        await expect(prompt, b"1\r")
        await expect("tokens")
        assert (site.workspace / "a.txt").exists()
        await expect(prompt, b"WRITE: b.txt\r")
        await expect("+written")
        await expect(prompt, b"no, use staging\r")
        await expect("tokens")
        assert "use staging" in str(model.requests[-1].body)
        await expect(prompt, b"SLOW: 600\r")
        await expect("tick1", b"\x03")
        await expect("Stopped by")
        await expect(prompt, b"\x1b[A")
        await expect("SLOW: 600", b"\x15\x04")
        assert await until(lambda: process.poll() is not None) and process.returncode == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
