"""The name that a conversation's branch gets on the forge."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from gateway.host.workspace.own_checkout import BRANCH_PREFIX

_MAX_SLUG_CHARS = 40
_FALLBACK = "changes"
# Letters that Unicode does not take apart into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)


def free_branch_name(title: str, paths: Iterable[str], taken: Iterable[str]) -> str:
    """A name made from the title, with a number if it is taken.

    If the title has too few Latin letters, the name of a changed file is used.
    """
    file_names = (path.rpartition("/")[2] for path in paths)
    slug = _slug(title) or next(filter(None, map(_slug, file_names)), _FALLBACK)
    # The branch `a/b` rules out `a`, and some file systems make no difference of letter case.
    taken_slugs = {
        name.lower().removeprefix(BRANCH_PREFIX).partition("/")[0]
        for name in taken
        if name.lower().startswith(BRANCH_PREFIX)
    }
    candidate = slug
    number = 1
    while candidate in taken_slugs:
        number += 1
        candidate = f"{slug}-{number}"
    return f"{BRANCH_PREFIX}{candidate}"


def _slug(text: str) -> str:
    """Empty if too little of the text is in Latin letters to say anything."""
    apart = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN_LETTERS)
    plain = re.sub("[\u0300-\u036f'\u2019]", "", apart)  # accents and apostrophes
    slug = "-".join(re.findall("[a-z0-9]+", plain))
    if not re.search("[a-z]{2}", slug):
        return ""
    if len(slug) <= _MAX_SLUG_CHARS:
        return slug
    whole_words = slug[: _MAX_SLUG_CHARS + 1].rpartition("-")[0]
    return whole_words or slug[:_MAX_SLUG_CHARS]
