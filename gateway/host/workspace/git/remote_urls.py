"""A remote's URL, as an agent may see it."""

import re


def without_credentials(url: str) -> str:
    """The URL without its login.

    Only an ssh address keeps its user: elsewhere it may be a token.
    """
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    login, _, address = rest.rpartition("@") if _has_login(rest) else ("", "", rest)
    address = re.split(r"[?#]", address)[0]
    user = login.partition(":")[0]
    if user and "ssh" in scheme:
        return f"{scheme}://{user}@{address}"
    return f"{scheme}://{address}"


def _has_login(address: str) -> bool:
    """Whether it starts with a login. A path may have an `@` too, and a password a slash."""
    before_path = address.partition("/")[0]
    is_host = re.fullmatch(r"(\[.*\]|[^:@]*)(:\d+)?", before_path)
    return "@" in address and not is_host
