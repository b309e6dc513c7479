"""A real Gitea on loopback. `tests/forge/gitea_rig.py` has what a team does on it."""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from base64 import b64encode
from contextlib import contextmanager, suppress

from tests.programs import forge_tool, free_port

_PASSWORD = "only-for-this-test"
_START_SECONDS = 120
_CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[repository.signing]
SIGNING_KEY = none
[api]
MAX_RESPONSE_ITEMS = {page_size}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
PAGE_SIZE = 3  # so that a few items fill several pages


class GiteaServer:
    def __init__(self, url):
        self.url = url
        self.tokens = {}  # by login

    def call(self, login, method, path, body=None):
        """One request to its API, as that person."""
        return self.request(method, f"/api/v1{path}", body, f"token {self.tokens[login]}")

    def request(self, method, path, body=None, authorization="", headers=None):
        request = urllib.request.Request(
            f"{self.url}{path}",
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": "application/json", **(headers or {})},
        )
        if authorization:
            request.add_header("Authorization", authorization)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with without_proxy.open(request, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            error.add_note(f"{method} {path}: {error.read().decode()}")
            raise

    def add_user(self, login, admin, scopes):
        user = {"username": login, "email": f"{login}@example.com", "password": _PASSWORD}
        self.call(admin, "POST", "/admin/users", {**user, "must_change_password": False})
        self.tokens[login] = self.new_token(login, scopes)

    def new_token(self, login, scopes):
        basic = b64encode(f"{login}:{_PASSWORD}".encode()).decode()
        body = {"name": " ".join(scopes), "scopes": scopes}
        token = self.request("POST", f"/api/v1/users/{login}/tokens", body, f"Basic {basic}")
        return token["sha1"]


@contextmanager
def running_gitea(folder, admin):
    port = free_port()
    config = folder / "app.ini"
    config.write_text(_CONFIG.format(folder=folder, port=port, page_size=PAGE_SIZE))
    gitea = [forge_tool("gitea"), "--config", str(config)]
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], "USER": "gitea"}
    log = folder / "gitea.log"
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*gitea, "web"], env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        _wait_until_listening(process, port, log)
        user = ["--username", admin, "--password", _PASSWORD, "--email", f"{admin}@example.com"]
        create = [*gitea, "admin", "user", "create", "--admin", *user]
        subprocess.run(create, env=env, check=True, capture_output=True)
        server = GiteaServer(f"http://127.0.0.1:{port}")
        server.tokens[admin] = server.new_token(admin, ["all"])
        yield server
    finally:
        process.kill()
        process.wait()


def _wait_until_listening(process, port, log):
    deadline = time.monotonic() + _START_SECONDS
    while True:
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
