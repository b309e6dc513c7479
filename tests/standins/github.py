"""A stand-in for GitHub, which the real `gh` and git reach through their environment alone.

`gh` has a setting that sends all of its traffic to a Unix socket, so it cannot reach the network.
git gets a command in place of ssh, which serves the bare repositories.
"""

import hashlib
import json
import os
import shlex
import socketserver
import tempfile
import threading
from contextlib import ExitStack, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from gateway.clock import REAL_CLOCK
from tests.programs import forge_tool
from tests.standins.github_api import LOG_HOST, Answer, Call, Refusal
from tests.standins.github_limits import Allowance
from tests.standins.github_world import HOST, Token, World

TOKEN = "token-for-the-stand-in"


class GitHubStandIn:
    """A context manager. Hold `lock` to change `world` while requests may come."""

    def __init__(self, folder, login, clock=REAL_CLOCK, on_answer=None):
        self.world = World(folder / "repositories", clock)
        self.token = self.world.tokens[TOKEN] = Token(login)
        self.allowance = Allowance(self.world.now)
        self.lock = threading.RLock()
        self.next_answers = []  # each is given once, in place of the true one
        self._folder = folder
        self._on_answer = on_answer

    def __enter__(self):
        with ExitStack() as stack:
            # pytest's folders are too deep for the name of a socket.
            socket = Path(stack.enter_context(tempfile.TemporaryDirectory()), "github")
            self.environ = self._prepare_clients(socket)
            server = stack.enter_context(socketserver.ThreadingUnixStreamServer(str(socket), _Wire))
            server.stand_in = self
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _prepare_clients(self, socket):
        config, programs, home = (self._folder / name for name in ("config", "bin", "home"))
        for folder in (config, programs, home):
            folder.mkdir(parents=True)
        (config / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        (programs / "gh").symlink_to(forge_tool("gh"))
        serve = f'cd {shlex.quote(str(self.world.folder))} && eval "$2"'
        return {
            "PATH": os.pathsep.join([str(programs), os.environ["PATH"]]),
            "HOME": str(home),
            "GH_CONFIG_DIR": str(config),
            "GH_HOST": HOST,
            "GH_ENTERPRISE_TOKEN": TOKEN,
            "GIT_SSH_COMMAND": shlex.join(["sh", "-c", serve, "ssh"]),
            "GIT_SSH_VARIANT": "simple",
        }

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        if headers["Host"] == LOG_HOST:
            return self._log(int(url.path.lstrip("/")))
        if "Authorization" not in headers:  # every repository here is private
            return Refusal(404, "Not Found").answer
        token = self.world.tokens.get(headers["Authorization"].partition(" ")[2])
        if token is None:
            return Refusal(401, "Bad credentials").answer

        path = url.path.removeprefix("/api/v3")
        query = dict(parse_qsl(url.query))
        call = Call(self.world, token, method, path, query, json.loads(body or "null"))
        answer = self._answer_call(call)
        if method == "GET" and answer.status == 200:
            etag = f'W/"{hashlib.sha256(_encoded(answer.body)).hexdigest()}"'
            if etag == headers.get("If-None-Match"):
                answer = Answer(304)
            answer.headers["ETag"] = etag
        if answer.status != 304:
            self.allowance.charge()
        answer.headers = {**self.allowance.headers, **answer.headers}
        return answer

    def _answer_call(self, call):
        try:
            self.allowance.admit(call.method)
            if self.next_answers:
                return self.next_answers.pop(0)
            answer = call.answer()
        except Refusal as refusal:
            answer = refusal.answer
        if self._on_answer:
            self._on_answer(call, answer)
        return answer

    def _log(self, number):
        suites = [suite for each in self.world.repositories.values() for suite in each.suites]
        [log] = [run.log for suite in suites for run in suite.runs if run.id == number]
        return Answer(200, log)


def _encoded(body):
    if body is None:
        return b""
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class _Wire(BaseHTTPRequestHandler):
    def do_GET(self):
        stand_in = self.server.stand_in
        body = self._read_body()
        with stand_in.lock:
            answer = stand_in.answer(self.command, self.path, self.headers, body)
        content = _encoded(answer.body)
        is_text = isinstance(answer.body, bytes)
        headers = {
            "Date": formatdate(stand_in.world.now(), usegmt=True),
            "Content-Type": "text/plain" if is_text else "application/json; charset=utf-8",
            "Content-Length": len(content),
            **answer.headers,
        }
        self.send_response_only(answer.status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # `gh` ends with the daemon that started it
            self.end_headers()
            if content:
                self.wfile.write(content)

    do_POST = do_PATCH = do_GET

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body
