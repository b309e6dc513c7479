"""One request through `gh api`, and the HTTP response that it prints."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

from backends.process.environment import names_a_secret
from backends.process.spawn import Completed, run_command
from gateway.forge.github.hosts import known_hosts
from gateway.forge.interface import LOG_BYTES, ForgeError, ForgeRefused
from gateway.masking import Masker
from gateway.text import one_line

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_REQUEST_SECONDS = 30
_LOG_SECONDS = 120
_MAX_JSON_BYTES = 32 * 2**20
_MAX_QUOTED_CHARS = 400
_NOT_LOGGED_IN = 4  # an exit code
# Without this option `gh` refuses to print a log with colours. Older versions lack it.
_ALLOW_COLOURS = "--allow-escape-sequences"
# These would change what `gh` prints.
_DISPLAY_VARIABLES = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
_UNATTENDED = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
_STATUS_LINE = re.compile(r"HTTP/[\d.]+ (\d{3})")
# The address of a log is signed in its query.
_URL_QUERY = re.compile(r"(https?://[^\s?\"]+)\?[^\s\"]*")


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # percent-encoded, with its query
    body: Mapping[str, object] | None = None
    etag: str | None = None
    is_for_log: bool = False  # only the last `LOG_BYTES` of the response are wanted

    @property
    def subject(self) -> str:
        """What was asked for, in Markdown, for an error's message."""
        return f"`{self.path.partition('?')[0]}`"


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]  # their names are in lower case
    body: bytes = field(repr=False)

    @property
    def date(self) -> datetime | None:
        """By the server's clock."""
        try:
            return parsedate_to_datetime(self.headers.get("date", ""))
        except ValueError:
            return None


class Gh:
    def __init__(self, host: str, env: Mapping[str, str]) -> None:
        self.host = host
        kept = {name: value for name, value in env.items() if name not in _DISPLAY_VARIABLES}
        self._env = {**_UNATTENDED, **kept}
        self._masker = Masker(value for name, value in env.items() if names_a_secret(name))
        self._has_login = False

    @property
    def how_to_log_in(self) -> str:
        is_hosted_by_github = self.host == "github.com" or self.host.endswith(".ghe.com")
        variable = "GH_TOKEN" if is_hosted_by_github else "GH_ENTERPRISE_TOKEN"
        return (
            f"Run `gh auth login --hostname {self.host}` as threadhand's user, or set {variable}."
        )

    def quote(self, text: str) -> str:
        """What `gh` or the server said, as one line without secrets."""
        return one_line(_URL_QUERY.sub(r"\1", self._masker.mask(text)), _MAX_QUOTED_CHARS)

    async def send(self, request: Request) -> Response:
        """Return the response, whatever its status. `ForgeRefused` means that nothing was sent."""
        if not self._has_login:
            await self.require_login()
        if not request.is_for_log:
            return self._response(await self._run_api(request))
        completed = await self._run_api(request, _ALLOW_COLOURS)
        if b"unknown flag" in completed.stderr:
            completed = await self._run_api(request)
        return self._response(completed)

    async def require_login(self) -> None:
        """Raise `ForgeRefused` unless `gh` has a login for the host. This makes no request.

        Without a login, `gh` may ask anonymously, and a private repository would seem not to exist.
        """
        self._has_login = False
        # A pull request may have been stored before the operator gave up its server.
        if self.host not in await known_hosts(self._env):
            raise ForgeRefused(
                f"`gh` does not know {self.host}. Run `gh auth login --hostname {self.host}` "
                "as threadhand's user, or name it in GH_HOST."
            )
        completed = await self._run("auth", "token", f"--hostname={self.host}")
        if completed.timed_out:
            raise ForgeError("`gh` did not find its login in time. Its keyring may be locked.")
        if completed.returncode:
            said = self.quote(completed.stderr.decode(errors="replace"))
            raise ForgeRefused(f"`gh` is not logged in ({said}). {self.how_to_log_in}")
        self._has_login = True

    async def _run_api(self, request: Request, *options: str) -> Completed:
        headers = dict(_HEADERS)
        if request.etag:
            headers["If-None-Match"] = request.etag
        args = ["api", "--include", f"--hostname={self.host}", f"--method={request.method}"]
        args += [f"--header={name}: {value}" for name, value in headers.items()]
        args += options
        if request.body is not None:
            body = json.dumps(request.body).encode()
            return await self._run(*args, "--input=-", "--", request.path, stdin=body)
        return await self._run(*args, "--", request.path, is_for_log=request.is_for_log)

    async def _run(self, *args: str, stdin: bytes = b"", is_for_log: bool = False) -> Completed:
        try:
            return await run_command(
                ["gh", *args],
                cwd=Path("/"),
                env=self._env,
                stdin=stdin,
                timeout=_LOG_SECONDS if is_for_log else _REQUEST_SECONDS,
                # Longer output loses its middle, which leaves a log's headers and its end.
                max_output=2 * LOG_BYTES if is_for_log else _MAX_JSON_BYTES,
            )
        except FileNotFoundError:
            raise ForgeRefused(
                "`gh` is not installed. Install the GitHub CLI, and put it on threadhand's PATH."
            ) from None
        except OSError as error:
            raise ForgeError(f"Cannot start `gh`: {error.strerror}.") from None

    def _response(self, completed: Completed) -> Response:
        if completed.timed_out:
            raise ForgeError(f"{self.host} did not answer in time.")
        if completed.returncode == _NOT_LOGGED_IN:
            raise ForgeRefused(f"`gh` is not logged in to {self.host}. {self.how_to_log_in}")
        response = _parse(completed.stdout)
        # `gh` fails for each status from 300 on. With a lower one, the body has broken off.
        if response is None or (completed.returncode and response.status < 300):
            said = self.quote(completed.stderr.decode(errors="replace"))
            cause = said or f"it exited with {completed.returncode}"
            raise ForgeError(f"`gh` got no complete answer from {self.host}: {cause}")
        return response


def _parse(output: bytes) -> Response | None:
    head, _, body = output.partition(b"\r\n\r\n")
    status_line, *lines = head.decode("latin-1").split("\n")
    status = _STATUS_LINE.match(status_line)
    if not status:
        return None
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return Response(int(status[1]), headers, body)
