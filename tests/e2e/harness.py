"""The installed command, run as an operator runs it, between stand-in chat and models."""

import asyncio
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.backends import rigs
from tests.programs import only_in_slow_tests
from tests.standins.chat import until

COMMAND = str(Path(sys.executable).with_name("threadhand"))
PATIENCE = 90

on_both = pytest.mark.parametrize("chat", ["slack", "discord"], indirect=True)


@dataclass
class Result:
    code: int
    out: str
    err: str


class Site:
    """One installation: a home, a data folder, a workspace, settings, and at times a daemon."""

    def __init__(self, root, chat=None, model=None):
        only_in_slow_tests("a process of threadhand")
        self.root, self.chat, self.model = root, chat, model
        self.home, self.data, self.workspace = root / "home", root / "data", root / "workspace"
        for folder in (self.home, self.workspace):
            folder.mkdir(parents=True)
        self.command = [COMMAND]
        self.process = None
        self.log = root / "daemon.log"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "DATA_DIR": str(self.data),
            "WORKSPACE_DIR": str(self.workspace),
            "AGENT_BACKEND": "echo",
            "ALLOWED_USERS": "*",
            "SHUTDOWN_GRACE_SECONDS": "1",
            **(chat.env if chat else {}),
        }

    def use(self, backend, *others, **env):
        """Point these backends at the stand-in model. The first is the main one."""
        names = set()
        for name in (*others, backend):
            variables = rigs.environment(name, self.home, self.model.url)
            self.env |= variables
            names |= set(variables)
        self.env |= {"AGENT_BACKEND": backend, "AGENT_ENV": ",".join(sorted(names)), **env}
        return self

    async def launch(self, subcommand="serve", **env):
        self.env |= env
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = await asyncio.create_subprocess_exec(
                *self.command,
                subcommand,
                env=self.env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    async def start(self, **env):
        await self.launch(**env)
        await self.until(lambda: self.events("connected") and self.chat.connected)
        return self

    async def stop(self):
        self.process.terminate()
        assert await self.exited() == 0, self.output

    async def kill(self):
        self.process.kill()
        await self.exited()

    async def exited(self):
        return await asyncio.wait_for(self.process.wait(), PATIENCE)

    async def close(self):
        if self.process and self.process.returncode is None:
            children = self.children()
            self.process.terminate()
            try:
                await asyncio.wait_for(self.process.wait(), 20)
            except TimeoutError:
                await self.kill()
            for child in filter(alive, children):
                child.send_signal(signal.SIGKILL)

    def children(self):
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    @property
    def output(self):
        """What the latest process has written."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def events(self, name):
        lines = (line for line in self.output.split("\n")[:-1] if line.startswith("{"))
        return [entry for entry in map(json.loads, lines) if entry["event"] == name]

    async def until(self, condition, timeout=PATIENCE):
        def checked():
            value = condition()
            assert value or self.process.returncode is None, f"it exited:\n{self.output}"
            return value

        try:
            return await until(checked, timeout)
        except TimeoutError:
            posts = "\n".join(map(repr, self.chat.posts()[-15:])) if self.chat else ""
            raise AssertionError(f"timed out.\n{posts}\n{self.output[-6000:]}") from None

    def posts(self, text=""):
        """The bot's messages that hold the text, less status messages."""
        return [p for p in self.chat.posts() if text in p.text and "Stop" not in p.buttons]

    async def post(self, text):
        return (await self.until(lambda: self.posts(text)))[-1]

    async def card(self, label="Allow"):
        return (await self.until(lambda: [p for p in self.chat.posts() if label in p.buttons]))[-1]

    def replies(self):
        """Final replies. They notify the asker, as notices do not, and Slack does not in a DM."""
        addressed = [post for post in self.posts() if post.pinged or post.channel == self.chat.dm]
        is_card = re.compile(r"\W*May the [\w -]+ connect").match  # it has no buttons once decided
        return [p for p in addressed if "Deny" not in p.buttons and not is_card(p.text)]

    async def ask(self, text, expect, **where):
        """Say something, and return the very next final reply, which must hold `expect`."""
        before = {post.id for post in self.chat.posts()}
        await self.chat.say(text, **where)
        reply, *_ = await self.until(lambda: [p for p in self.replies() if p.id not in before])
        assert expect in reply.text, reply
        return reply

    async def idle(self):
        """Wait until everything stored so far has been answered and delivered."""
        query = (
            "SELECT (SELECT count(*) FROM turns WHERE state IN ('waiting', 'running'))"
            " + (SELECT count(*) FROM outbox WHERE message_id IS NULL)"
        )
        await self.until(lambda: self.sql(query) == [(0,)])

    def sql(self, query, *parameters):
        with closing(sqlite3.connect(self.data / "threadhand.db", timeout=30)) as db, db:
            return db.execute(query, parameters).fetchall()

    async def cli(self, *arguments, stdin=b"", **env):
        process = await asyncio.create_subprocess_exec(
            *self.command,
            *arguments,
            env=self.env | env,
            cwd=self.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        out, err = await process.communicate(stdin)
        return Result(process.returncode, out.decode(), err.decode())

    def git(self, *arguments, cwd=None):
        done = subprocess.run(
            ["git", *arguments], cwd=cwd or self.workspace, env=self.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def make_repository(self, files):
        """The workspace becomes a clone of a bare remote, which is returned."""
        remote = self.root / "remote.git"
        (self.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
        self.git("init", "--bare", "-b", "main", str(remote))
        self.git("init", "-b", "main")
        for name, text in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-m", "Start")
        self.git("remote", "add", "origin", str(remote))
        self.git("push", "-u", "origin", "main")
        return remote


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
