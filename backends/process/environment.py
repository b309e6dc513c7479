"""The variables that an agent inherits. It is an allow-list, so a new secret stays private."""

import os
import re
from collections.abc import Mapping, Sequence

from backends.types import BackendAdapterConfig

CERTIFICATE_PATH_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
)
BASICS = (
    # The user and the locale.
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "TMPDIR",
    "LANG",
    "LANGUAGE",
    "LC_*",
    # Where programs keep their files.
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
    # Proxies.
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    # Certificates.
    *CERTIFICATE_PATH_VARIABLES,
    "NODE_USE_SYSTEM_CA",
    # Whose name goes on commits.
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
    # Where a login that is kept in a keyring is found.
    "DBUS_SESSION_BUS_ADDRESS",
)
OUR_SECRETS = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "DISCORD_BOT_TOKEN",
    "TEMPORAL_API_KEY",
    "GITEA_TOKEN",
)
# Withheld even when named, or matched by a prefix.
_NEVER = (
    *OUR_SECRETS,
    # These are set if an agent started us. With them, our own agent would behave as its child.
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_THREAD_ID",
    "CODEX_SANDBOX*",
)
_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|PASS|PAT)|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD)$|BEARER_TOKEN", re.IGNORECASE
)


def agent_environment(config: BackendAdapterConfig, own: Sequence[str] = ()) -> dict[str, str]:
    """The variables that `BASICS`, `config.pass_env` or `own` name, as patterns for `is_among`."""
    source = os.environ if config.env is None else config.env
    wanted = [*BASICS, *own, *config.pass_env]
    return {
        name: source[name]
        for name in sorted(source)
        if is_among(name, wanted) and not is_among(name, _NEVER)
    }


def basic_environment(source: Mapping[str, str]) -> dict[str, str]:
    """Only the variables of `BASICS`, for a program that is not an agent."""
    return {name: value for name, value in source.items() if is_among(name, BASICS)}


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_among(name: str, patterns: Sequence[str]) -> bool:
    """Whether the name matches one of the patterns: a whole name, or a prefix ending in `*`."""
    prefixes = tuple(pattern.removesuffix("*") for pattern in patterns if pattern.endswith("*"))
    return name in patterns or name.startswith(prefixes)
