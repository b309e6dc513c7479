"""Reads the API key that was typed into Gemini on a machine without a keyring."""

from __future__ import annotations

import hashlib
import json
import os
import pwd
import socket
from functools import lru_cache
from pathlib import Path

from backends.errors import BAD_JSON_ERRORS

CREDENTIALS_FILE = "gemini-credentials.json"


def stored_key(user_folder: Path) -> str:
    """The stored key, or "" if there is none."""
    try:
        return _key_in((user_folder / CREDENTIALS_FILE).read_text(errors="replace"))
    except OSError:
        return ""


@lru_cache(maxsize=4)  # deriving the cipher's key is slow on purpose
def _key_in(text: str) -> str:
    """Decrypts the file. Its cipher's key comes only from the names of the machine and the user."""
    from cryptography.exceptions import InvalidTag  # here, since few ever need it
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        salt = f"{socket.gethostname()}-{pwd.getpwuid(os.getuid()).pw_name}-gemini-cli"
        secret = hashlib.scrypt(
            b"gemini-cli-oauth", salt=salt.encode(), n=2**14, r=8, p=1, dklen=32
        )
        nonce, tag, encrypted = map(bytes.fromhex, text.split(":"))
        services = json.loads(AESGCM(secret).decrypt(nonce, encrypted + tag, None))
        entry = json.loads(services["gemini-cli-api-key"]["default-api-key"])
        return str(entry["token"]["accessToken"])
    except (InvalidTag, *BAD_JSON_ERRORS):
        return ""
