"""Recognises whether a person's words under a card deny it, or only agree."""

from __future__ import annotations

import re

# The punctuation tells "no, use staging" from "no idea", and "deny: too risky" from "deny rules are
# odd".
_OPENING = re.compile(
    r"""
    \s* (?: (?P<no> no | nope ) | deny | denied )
    (?: [,:;] | [.!]+ (?= \s | $ ) | \s+ -+ (?= \s ) | \s* [–—] | [ \t]* (?: \n | $ ) )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CONSENT = re.compile(
    r"""
    (?: (?: please | just | yes | ok | okay | sure | no ) \s )*
    (?: (?: (?: that | this | it | all ) (?: 's | s | \s is | \s looks )? \s | looks \s )?
        (?: fine | good | ok | okay | safe | alright | all \s right ) (?: \s (?: to | by ) \s me )?
      | yes | yep | yeah | sure | no \s (?: problem | worries | objections? )
      | go \s (?: ahead | on | for \s it ) | carry \s on | continue | proceed
      | (?: do | run | ship | allow | approve ) \s it | allow | approved? | lgtm
    ) (?: \s (?: please | thanks ) )?
    """,
    re.VERBOSE,
)
_EMOJI_NAME = re.compile(r":[\w+-]+:")
_END_OF_CLAUSE = re.compile(r"[,.;!\n–—-]|\b(?:so|and)\b")
_LONGEST_CONSENT_CHARS = 200


def reason_in(text: str) -> str | None:
    """The reason that it gives, which may be empty. None unless it plainly starts as a denial."""
    opening = _OPENING.match(text)
    if not opening:
        return None
    reason = text[opening.end() :].strip()
    return None if opening["no"] and _only_consents(reason) else reason


def consents(text: str) -> bool:
    """Whether it only says to go ahead."""
    opening = _OPENING.match(text)
    return _only_consents(text[opening.end() :] if opening and opening["no"] else text)


def _only_consents(text: str) -> bool:
    """Whether every clause agrees, as in "that's fine, go ahead"."""
    if len(text) > _LONGEST_CONSENT_CHARS:
        return False
    plain = _EMOJI_NAME.sub("", text).lower().replace("’", "'")
    clauses = [" ".join(re.findall(r"[\w']+", each)) for each in _END_OF_CLAUSE.split(plain)]
    worded = [clause for clause in clauses if clause]
    return bool(worded) and all(map(_CONSENT.fullmatch, worded))
