"""The environment variables that say where a vendor's API is, and how to use it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from backends.types import BackendError

_PRINTABLE_ASCII = re.compile(r"[ -~]*")


class VendorVariables:
    """Reads the variables whose names begin with a backend's, such as OPENAI_API_KEY."""

    def __init__(self, backend_name: str, env: Mapping[str, str] | None) -> None:
        self._prefix = backend_name.upper()
        self._env = os.environ if env is None else env

    def get(self, suffix: str) -> str:
        """Returns "" for a variable that is not set."""
        return self._env.get(f"{self._prefix}_{suffix}", "").strip()

    @property
    def key(self) -> str:
        return self.get("API_KEY")

    @property
    def base_url(self) -> str:
        return self.get("BASE_URL")

    def check(self, model: str) -> None:
        """Raises `BackendError`, naming every problem, unless a request to `model` can be made."""
        prefix = self._prefix
        problems = []
        if not self.key and not self.base_url:
            problems.append(
                f"Set {prefix}_API_KEY, or {prefix}_BASE_URL for a server that needs no key."
            )
        if not _PRINTABLE_ASCII.fullmatch(self.key):
            problems.append(f"{prefix}_API_KEY holds a character that no key has: paste it again.")
        if self.base_url and not _is_http_url(self.base_url):
            problems.append(f"{prefix}_BASE_URL must be an http:// or https:// address.")
        if not model:
            problems.append(f"Name a model in BACKEND_MODEL (main backend) or {prefix}_MODEL.")
        if problems:
            raise BackendError(" ".join(problems))


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        port = parts.port  # raises ValueError unless it is a number in range
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and port != 0
