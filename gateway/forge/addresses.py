"""Reads the address of a remote, or of a page, without asking anyone."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, urlencode, urlsplit

from backends.ports import DEFAULT_PORTS

_SCHEMES = (*DEFAULT_PORTS, "ssh", "git", "git+ssh", "ssh+git")
_SCP_STYLE = re.compile(r"(?:[^/@]+@)?(?P<host>[^/:@]+):(?!//|:)(?P<path>.+)")


@dataclass(frozen=True)
class Address:
    host: str  # in lower case
    parts: tuple[str, ...]  # of its path, with no `.git` at the end
    web_scheme: str = ""  # empty for ssh, whose port says nothing of where the pages are
    web_port: int = 0

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """None for a path on this machine, and for anything unreadable."""
        if scp_style := _SCP_STYLE.fullmatch(url):
            return cls(scp_style["host"].lower(), _parts_of(scp_style["path"]))
        try:
            split = urlsplit(url)
            port = split.port
        except ValueError:
            return None
        if split.scheme not in _SCHEMES or not split.hostname:
            return None
        parts = _parts_of(split.path)
        if split.scheme not in DEFAULT_PORTS:
            return cls(split.hostname, parts)
        return cls(split.hostname, parts, split.scheme, port or DEFAULT_PORTS[split.scheme])

    @property
    def has_own_port(self) -> bool:
        """Whether it is a web address with a port other than 80 or 443."""
        return self.web_port not in (0, *DEFAULT_PORTS.values())

    @property
    def authority(self) -> str:
        """The host, and its port if that is an unusual one."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.web_port}" if self.has_own_port else host

    def parts_below(self, server: Address) -> tuple[str, ...] | None:
        """What follows the server's own path. None if this is not on that server."""
        if not self.web_scheme:
            return self.parts if self.host == server.host else None
        depth = len(server.parts)
        if (self.authority, self.parts[:depth]) != (server.authority, server.parts):
            return None
        return self.parts[depth:]


def new_request_url(remote_url: str, branch: str, base: str) -> str:
    """The page on which a person opens a request from the branch. Empty if there can be none.

    Only the host's name tells which kind of server it is. Any other gets GitHub's form of address,
    which Gitea, Forgejo and Gogs have too.
    """
    address = Address.parse(remote_url)
    if not address or len(address.parts) < 2:
        return ""
    host = address.host.removeprefix("ssh.").removeprefix("altssh.")
    authority = address.authority if address.web_scheme else host
    site = f"{address.web_scheme or 'https'}://{authority}"
    page = "/".join([site, *address.parts])

    if "gitlab" in host:
        fields = {"merge_request[source_branch]": branch, "merge_request[target_branch]": base}
        return f"{page}/-/merge_requests/new?{urlencode(fields)}"
    if host == "bitbucket.org":
        return f"{page}/pull-requests/new?{urlencode({'source': branch, 'dest': base})}"
    if host == "dev.azure.com":
        if address.parts[0] == "v3":  # over ssh, the path is v3/ORGANISATION/PROJECT/NAME
            page = "/".join([site, *address.parts[1:-1], "_git", address.parts[-1]])
        return f"{page}/pullrequestcreate?{urlencode({'sourceRef': branch, 'targetRef': base})}"
    return f"{page}/compare/{quote(base)}...{quote(branch)}"


def _parts_of(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.rstrip("/").removesuffix(".git").split("/")))
