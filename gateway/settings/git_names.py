"""Checks the addresses and branch names that the operator gives, before git ever sees them."""

from __future__ import annotations

import re
from urllib.parse import unquote, urlsplit

from gateway.masking.masker import SHORTEST_SECRET

_SCHEMES = ("https", "http", "ssh", "git", "file")
_EXAMPLES = "Write it as in git@example.com:team/api.git or https://example.com/team/api.git."
_REMOTE_HELPER = re.compile(r"[\w+.-]*::")  # git runs a program for it, as for `ext::`
_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_SCP_FORM = re.compile(rf"(?:\w[\w.+-]*@)?{_HOST}:[^-].*")
_AUTHORITY = re.compile(rf"(?:[^-@].*@)?{_HOST}(?::[0-9]+)?")
_WEB_USER_AND_PASSWORD = re.compile(r"https?://(?P<user>[^/:]*)(?::(?P<password>[^/]*))?@", re.I)
_ANY_PASSWORD = re.compile(r"://[^/:]*:(?P<password>[^/]+)@")
_SHORTEST_TOKEN = 20  # what stands before a password and is shorter is a user's name

# The rules of `git check-ref-format --branch`.
_NOT_IN_A_BRANCH = re.compile(
    r"""
    [\x00-\x20\x7f~^:?*\[\\] | \.\. | @\{ | //
    | ^[-/] | [/.]$ | (?:^|/)\. | \.lock(?:/|$)
    | ^(?:@|HEAD|)$
    """,
    re.VERBOSE,
)


def remote_url(text: str) -> str:
    """Raises `ValueError`, which never quotes the URL, since that may hold a password."""
    url = text.strip()
    if url.startswith("-"):
        raise ValueError(f"starts with a hyphen, so git would take it for an option. {_EXAMPLES}")
    if _REMOTE_HELPER.match(url):
        raise ValueError(f"would make git run a command, as ext:: does. {_EXAMPLES}")
    if not url.isprintable() or (" " in url and not url.startswith(("/", "file://"))):
        raise ValueError(f"holds a space or an invisible character. {_EXAMPLES}")
    if "://" in url:
        return _with_known_scheme(url)
    if url.startswith("/") or _SCP_FORM.fullmatch(url):
        return url
    raise ValueError(f"is not a URL for git. {_EXAMPLES} For a checkout here, use path instead.")


def secrets_in(url: str) -> set[str]:
    """The URL's password or token, both as it is written and with its percent escapes decoded."""
    found = set()
    if match := _ANY_PASSWORD.search(url):
        found.add(match["password"])
    web = _WEB_USER_AND_PASSWORD.match(url)
    if web and len(web["user"]) >= _SHORTEST_TOKEN:
        found.add(web["user"])
    if web and web["password"] and len(web["password"]) < SHORTEST_SECRET:
        found.add(web[0])  # too short to be masked alone, so the scheme and the user go with it
    return found | set(map(unquote, found))


def branch_name(text: str) -> str:
    name = text.strip().removeprefix("refs/heads/")
    if _NOT_IN_A_BRANCH.search(name) or not name.isprintable():
        raise ValueError(f"{text!r} is not a name that a branch can have. Write it as in main.")
    if name.startswith("origin/"):
        raise ValueError(f"{text!r} names the remote too. Write {name.removeprefix('origin/')}.")
    return name


def _with_known_scheme(url: str) -> str:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in _SCHEMES:
        raise ValueError(f"should start with one of {', '.join(_SCHEMES)}, and then ://.")
    try:
        parts = urlsplit(url)
        has_host = parts.port != 0 and bool(_AUTHORITY.fullmatch(unquote(parts.netloc)))
    except ValueError:
        has_host = False
    if not has_host and scheme != "file":
        raise ValueError(
            f"has no usable host and port. {_EXAMPLES} In a password, write / as %2F, "
            "? as %3F and # as %23."
        )
    if not rest.partition("/")[2].strip("/"):
        raise ValueError(f"names a server, but no repository on it. {_EXAMPLES}")
    return f"{scheme}://{rest}"
